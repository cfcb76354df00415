// Reads a past moment as people write it. What could be two moments is refused, with both named.
import { InputError } from "../errors.js";
import { parseDuration } from "../time.js";

const [minuteMs, dayMs] = [60_000, 86_400_000];
const months = "january february march april may june july august september october november december".split(" ");

/** Hours east of UTC, for the abbreviations that have one meaning in common use. */
const abbreviations: Record<string, number> = {
  ...{ z: 0, ut: 0, utc: 0, gmt: 0, wet: 0, west: 1, cet: 1, cest: 2, eet: 2, eest: 3, msk: 3, hkt: 8, sgt: 8 },
  ...{ jst: 9, kst: 9, aest: 10, aedt: 11, nzst: 12, nzdt: 13, est: -5, edt: -4, mst: -7, mdt: -6, pst: -8, pdt: -7 },
};

const clock =
  /(?<=^|[\s,t_]|\d{4}:)(?<hour>\d\d?)(?=:\d\d|\s?[ap]\.?m)(?::(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?)?(?!\d)(?:\s?(?<half>[ap])\.?m\b\.?)?(?:\s?(?:utc|gmt)?(?<offset>[+-]\d\d?(?::?\d\d)?)(?:\s\(.*\)|\s[a-z]{3,5}$)?|\s?(?<zone>[a-z]+\/[\w/+-]+|(?!(?:today|yesterday|on)\b)(?:z|ut|utc|msk|[a-z]{1,4}t)\b))?/;

/** Minutes east of UTC at a moment. */
type Zone = (moment: number) => number;

/** A time with no zone is in `localZone`, and one with no date is the last such time before `now`. */
export function parseMoment(given: string, now: number, localZone?: string): number {
  const text = given.trim().toLowerCase().replace(/\s+/g, " ");
  const refuse = (cause: string): never => {
    throw new InputError(`"${given.slice(0, 100)}" ${cause}`);
  };
  if (text.length > 100) refuse("is too long to be a time.");
  const simple = sinceEpoch(text) ?? ago(text, now);
  if (simple !== undefined) return simple;

  // The compact form of RFC 3339, and the time in a Backup's name, which is in UTC.
  const spelt = text
    .replace(/^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)/, "$1-$2-$3 $4:$5:$6")
    .replace(/^(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)$/, "$1-$2-$3 $4:$5:$6z");
  const found = clock.exec(spelt);
  if (!found?.groups) return refuse('has no time of day. Write it as 14:05, "2026-03-01 14:05 UTC" or "10m ago".');
  const { offset, zone: zoneName } = found.groups;
  const zone = offset ? fixedZone(offset) : namedZone(zoneName, localZone);
  if (!zone)
    return refuse(`has a time zone that is unknown, or has several meanings. Give its offset, such as +05:30.`);
  const date = `${spelt.slice(0, found.index).replace(/(?<=\d)[t:_]$/, "")} ${spelt.slice(found.index + found[0].length)}`;

  const today = Math.floor((now + zone(now) * minuteMs) / dayMs) * dayMs;
  const days = midnights(date, today);
  const times = timesOfDay(found.groups);
  if (days?.length === 0 || times.length === 0)
    refuse("is no date and time that can be read. Write it as 2026-03-01 14:05.");
  const moments = times.flatMap((time) => {
    if (days) return days.flatMap((day) => momentsAt(day + time, zone));
    const earlierToday = momentsAt(today + time, zone).filter((moment) => moment <= now);
    return earlierToday.length > 0 ? earlierToday : momentsAt(today - dayMs + time, zone);
  });
  const [first, second] = [...new Set(moments)].sort((a, b) => a - b);
  if (first === undefined) return refuse("was skipped when the clocks went forward. Give its offset, such as +01:00.");
  if (second === undefined) return first;
  const doubt =
    times.length > 1
      ? "before or after noon"
      : Number(days?.length) > 1
        ? "with the day or the month first"
        : "before or after the clocks went back";
  const [one, other] = [first, second].map((moment) => new Date(moment).toISOString().replace(".000", ""));
  return refuse(`is ambiguous: it could be ${doubt}. Write ${one} or ${other}.`);
}

function sinceEpoch(text: string): number | undefined {
  const [, seconds, milliseconds] = /^@?(?:(\d{10}(?:\.\d+)?)|(\d{13}))$/.exec(text) ?? [];
  return seconds ? Math.floor(Number(seconds) * 1000) : milliseconds ? Number(milliseconds) : undefined;
}

/** `10m`, `-1h30m`, `now-10m`, `an hour ago` or `2 hours and 5 minutes ago`. */
function ago(text: string, now: number): number | undefined {
  const duration = text
    .replace(/^(now ?)?- ?| ago$|,| and\b/g, "")
    .replace(/^an? /, "1")
    .replace(/(?<=\d) ?(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay)s?/g, "$1$2$3$4")
    .replaceAll(" ", "");
  return /^(\d{1,9}(\.\d+)?[smhd])+$/.test(duration) ? Math.floor(now - parseDuration(duration)) : undefined;
}

/** Milliseconds after midnight. An hour of one digit, as in 2:05, is as often meant on the 12-hour clock. */
function timesOfDay({ hour = "", minute = "0", second = "0", half }: Record<string, string | undefined>): number[] {
  const [hours, minutes, seconds] = [Number(hour), Number(minute), Number(second.replace(",", "."))];
  if (hours > (half ? 12 : 23) || minutes > 59 || seconds >= 60) return [];
  const readings = half
    ? [(hours % 12) + (half === "p" ? 12 : 0)]
    : /^[1-9]$/.test(hour)
      ? [hours, hours + 12]
      : [hours];
  return readings.map((reading) => Math.round(((reading * 60 + minutes) * 60 + seconds) * 1000));
}

/** The start of each day that the text could mean, as if it were in UTC, or nothing if it names no day. */
function midnights(text: string, today: number): number[] | undefined {
  const words = text.split(/[\s,./-]+/).filter((word) => word && word !== "at" && word !== "on");
  if (words.length === 0) return undefined;
  if (words.length === 1) return words[0] === "today" ? [today] : words[0] === "yesterday" ? [today - dayMs] : [];
  const parts = words.filter((word) => !/^(mon|tue|wed|thu|fri|sat|sun)/.test(word));
  const month = months.findIndex((name) => parts.some((word) => word.length >= 3 && name.startsWith(word))) + 1;
  const numbers = parts.flatMap((word) => /^(\d+)(st|nd|rd|th)?$/.exec(word)?.[1] ?? []);
  const years = numbers.filter(({ length }) => length === 4);
  const [a, b, ...more] = numbers.filter(({ length }) => length <= 2).map(Number);
  const isComplete = years.length <= 1 && more.length === 0 && (month ? b === undefined : b !== undefined);
  if (a === undefined || !isComplete || years.length + 2 !== parts.length) return [];

  const [monthFirst, dayFirst] = [
    [a, b],
    [b, a],
  ];
  const isDotted = /\d\.\s?\d/.test(text);
  const orders = month
    ? [[month, a]]
    : parts[0] === years[0]
      ? [monthFirst]
      : isDotted
        ? [dayFirst]
        : [monthFirst, dayFirst];
  return [...new Set(orders.flatMap(([month = 0, day = 0]) => dayIn(years[0], month, day, today)))];
}

/** With no year, it is the last such day. */
function dayIn(year: string | undefined, month: number, day: number, today: number): number[] {
  const thisYear = new Date(today).getUTCFullYear();
  const days = (year ? [Number(year)] : [thisYear, thisYear - 1]).map((one) => Date.UTC(one, month - 1, day));
  const found = days.find((midnight) => year || midnight <= today);
  return found !== undefined && new Date(found).getUTCMonth() === month - 1 && new Date(found).getUTCDate() === day
    ? [found]
    : [];
}

function fixedZone(offset: string): Zone | undefined {
  const [, sign, hours, minutes = "0"] = /^([+-])(\d\d?)(?::?(\d\d))?$/.exec(offset) ?? [];
  const east = (Number(hours) * 60 + Number(minutes)) * (sign === "-" ? -1 : 1);
  return Math.abs(east) <= 14 * 60 && Number(minutes) < 60 ? () => east : undefined;
}

function namedZone(name: string | undefined, localZone: string | undefined): Zone | undefined {
  if (name && !name.includes("/"))
    return Object.hasOwn(abbreviations, name) ? () => Number(abbreviations[name]) * 60 : undefined;
  try {
    const format = new Intl.DateTimeFormat("en", { timeZone: name ?? localZone, timeZoneName: "longOffset" });
    return (moment) => fixedZone(/[+-]\d\d:\d\d/.exec(format.format(moment))?.[0] ?? "+0")?.(moment) ?? 0;
  } catch {
    return undefined;
  }
}

/** The moments at which the zone's clocks show this time: none if they skipped it, and two if they went back over it. */
function momentsAt(shown: number, zone: Zone): number[] {
  const offsets = new Set([zone(shown - dayMs), zone(shown + dayMs)]);
  return [...offsets].flatMap((east) => (zone(shown - east * minuteMs) === east ? shown - east * minuteMs : []));
}
