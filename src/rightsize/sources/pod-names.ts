/** Kubernetes leaves vowels out of the random parts of names, so no word, such as `admin`, can be taken for one. */
const letter = "[bcdfghjklmnpqrstvwxz0-9]";
const random = `${letter}{5}`;

/** What each kind of controller puts after its own name and a dash. The most particular come first. */
const suffixes = new Map([
  ["CronJob", String.raw`[1-3]\d{7,9}-(?:\d+-)?${random}`],
  ["Deployment", `${letter}{6,10}-[a-z0-9]{5}`],
  ["Job", String.raw`(?:\d{1,5}-)?${random}`],
  ["DaemonSet", random],
  ["ReplicaSet", random],
  ["ReplicationController", random],
  ["StatefulSet", String.raw`\d{1,4}`],
]);

/** A generated name is cut to this length before its five random letters are added. */
export const longestPrefix = 58;

/** A regular expression, for RE2 and JavaScript alike, for the whole names of a workload's pods. */
export function podNamePattern({ name, kind }: { name: string; kind?: string }): string {
  if (kind === "Pod") return literal(name);
  const suffix = suffixes.get(kind ?? "") ?? [...new Set(suffixes.values())].join("|");
  const whole = `${literal(name)}-(?:${suffix})`;
  const prefix = `${name}-`.slice(0, longestPrefix);
  const rest = longestPrefix - prefix.length;
  return rest <= 10 ? `${whole}|${literal(prefix)}${letter}{${rest + 5}}` : whole;
}

/** Matches the whole names of a workload's pods. `podNames` is the pattern where an operator chooses them. */
export function podNameRegExp(workload: { name: string; kind?: string; podNames?: string }): RegExp {
  return new RegExp(`^(?:${workload.podNames ?? podNamePattern(workload)})$`);
}

export interface Owner {
  kind?: string;
  name: string;
}

const patterns = [...suffixes].map(([kind, suffix]) => ({ kind, pattern: new RegExp(`^(.+)-${suffix}$`) }));
/** The other kinds all name their pods alike. */
const tellingKinds = ["CronJob", "Deployment", "StatefulSet"];
const cutInHash = new RegExp(`^(.+)-${letter}{5,15}$`);
const cutInName = new RegExp(`^(.{${longestPrefix}})${random}$`);

/** The workload that a pod's name suggests. A name that no controller made is its own workload. */
export function guessOwner(pod: string): Owner {
  for (const { kind, pattern } of patterns) {
    const name = pattern.exec(pod)?.[1];
    if (name) return { kind: tellingKinds.includes(kind) ? kind : undefined, name };
  }
  const prefix = cutInName.exec(pod)?.[1];
  return { name: prefix ? (cutInHash.exec(pod)?.[1] ?? prefix) : pod };
}

/** Whether a pod's name has lost the end of its workload's, so that it suits any workload that begins alike. */
export function isCutAlike(pod: string, workload: string): boolean {
  return cutInName.test(pod) && workload.length >= longestPrefix && pod !== workload;
}

function literal(text: string): string {
  return text.replace(/[\\.+*?()|[\]{}^$]/g, "\\$&");
}
