// Scores the strategies on public traces, as `sendan rightsize backtest` does on a user's history.
// Usage: node bench/backtest.js DATA. docs/rightsize-strategies.md says what DATA holds.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { groupBy } from "../dist/group-by.js";
import { measureFit, steadyState } from "../dist/rightsize/analysis.js";
import { backtest, MiB, readSamples } from "../dist/rightsize/index.js";
import { mean } from "../dist/rightsize/statistics.js";
import { strategies } from "../dist/rightsize/strategies.js";

/** Google's and Alibaba's values are percentages of an unknown size. */
const onePercent = 100 * MiB;
const aims = { once: { slack: 0.65, over: "0.25%" }, hourly: { slack: 0.5, over: "0.1%" } };

export async function run({ data }) {
  const read = (prefix, scale) => readTraces(join(data, "traces"), prefix, scale);
  const jobs = readGoogleJobs(join(data, "GCD_VMs"));
  const lasting = (least, most) => jobs.filter(({ days }) => days >= least && days <= most);
  const google = Object.entries({
    "Google, from traces/": await read("google-job-mem", onePercent),
    "Google, 10 days": lasting(10, 10),
    "Google, 5 to 9 days": lasting(5, 9),
    "Google, 2 to 4 days": lasting(2, 4),
  }).filter(([, series]) => series.length > 0);
  return [
    ...google.flatMap(([name, series]) => score(name, series, { aim: aims.once })),
    ...(jobs.length > 0 ? crossValidate("Google, 10 days, cross-validated", lasting(10, 10)) : []),
    ...score("Alibaba", await read("alibaba-pod-mem", onePercent), { aim: { slack: 0.85, over: "0.25%" } }),
    ...score("Bitbrains", await read("bitbrains-vm-mem", MiB), {}),
    ...google.flatMap(([name, series]) => score(`${name}, hourly`, series, { aim: aims.hourly, hourly: true })),
  ];
}

function score(name, series, { aim, hourly }) {
  const usages = series.map((one, index) => ({ workload: String(index), memory: { metric: name, replicas: [one] } }));
  const names = hourly ? ["safe", "vpa"] : ["safe", "vpa", "krr", "median"];
  const [safe, vpa, ...others] = backtest(usages, { hourly, strategies: names });
  const sized = ({ containers, measured }) => `${containers.length} of ${measured} series sized`;
  return [
    ...compare(name, safe, vpa, aim, sized(safe)),
    ...others.map((other) => ({
      measure: `${other.strategy}'s slack: ${name}`,
      value: percent(other.slack, 1),
      target: "",
      note: `${percent(other.over, 2)} over; ${sized(other)}`,
    })),
  ];
}

function compare(name, safe, vpa, aim, note) {
  return [
    {
      measure: `safe's slack over VPA's: ${name}`,
      value: (safe.slack / vpa.slack).toFixed(2),
      target: aim ? `at most ${aim.slack}` : "",
      note: `${percent(safe.slack, 1)} against ${percent(vpa.slack, 1)}; ${note}`,
    },
    {
      measure: `samples over safe's request: ${name}`,
      value: percent(safe.over, 2),
      target: aim ? `at most ${aim.over}` : "",
      note: `VPA ${percent(vpa.over, 2)}`,
    },
  ];
}

const folds = 5;
/** A little under the aim, since slack on other series will differ. */
const mostTrainingSlack = 0.62;
const candidates = [1.03, 1.04, 1.05, 1.06, 1.07].flatMap((leastHeadroom) =>
  [0, 0.25, 0.5, 1].flatMap((swingShare) => [2, 3, 4].map((daysAhead) => ({ leastHeadroom, swingShare, daysAhead }))),
);

/** Each fold is scored with the constants that had the least overrun on the other folds, within the slack allowed. */
function crossValidate(name, series) {
  const cases = series.map(({ times, values }) => {
    const cut = Math.floor(0.7 * times.length);
    const part = (...range) => [{ times: times.slice(...range), values: values.slice(...range) }];
    const [past, future] = [part(0, cut), part(cut)];
    const steady = steadyState(past, "auto");
    return {
      vpa: measureFit(future, strategies.vpa.memory(past)),
      safe: candidates.map((constants) => measureFit(future, strategies.safe.memory(steady, { constants }))),
    };
  });
  const heldOut = Array.from({ length: folds }, (_, fold) => {
    const training = cases.filter((_, index) => index % folds !== fold);
    const mostSlack = mostTrainingSlack * average(training.map(({ vpa }) => vpa)).slack;
    const [best] = candidates
      .map((_, candidate) => ({ candidate, ...average(training.map(({ safe }) => safe[candidate])) }))
      .filter(({ slack }) => slack <= mostSlack)
      .sort((a, b) => a.over - b.over);
    return cases.filter((_, index) => index % folds === fold).map(({ safe }) => safe[best.candidate]);
  });
  const vpa = average(cases.map((each) => each.vpa));
  return compare(name, average(heldOut.flat()), vpa, aims.once, `${folds} folds of ${series.length} series`);
}

function average(fits) {
  return { slack: mean(fits.map(({ slack }) => slack)), over: mean(fits.map(({ over }) => over)) };
}

async function readTraces(folder, prefix, scale) {
  const files = readdirSync(folder).filter((file) => file.startsWith(prefix));
  if (files.length === 0) throw new Error(`${folder} has no ${prefix}*.csv`);
  const usages = await Promise.all(
    files.sort().map((file) => readSamples({ memory: join(folder, file) }, { units: { memory: "bytes" } })),
  );
  return usages
    .flat()
    .flatMap(({ memory }) => memory.replicas)
    .map(({ times, values }) => ({ times, values: values.map((value) => value * scale) }));
}

/** Each file, `vm_JOB_DAY`, has a line of CPU and memory for every five minutes. A job's days are joined in order. */
function readGoogleJobs(folder) {
  const files = existsSync(folder) ? readdirSync(folder).sort(new Intl.Collator("en", { numeric: true }).compare) : [];
  return [...groupBy(files, (file) => file.split("_")[1]).values()].map((days) => {
    const lines = days.flatMap((file) => readFileSync(join(folder, file), "utf8").trim().split("\n"));
    const values = lines.map((line) => onePercent * line.trim().split(/\s+/)[1]);
    return { days: days.length, times: values.map((_, index) => index * 300_000), values };
  });
}

function percent(share, decimals) {
  return `${(100 * share).toFixed(decimals)}%`;
}

if (process.argv[1] === import.meta.filename) {
  if (process.argv[2]) console.table(await run({ data: process.argv[2] }));
  else {
    console.error("Usage: node bench/backtest.js DATA");
    process.exitCode = 2;
  }
}
