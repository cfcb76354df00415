// A runtime with a garbage collector fills the heap that it is allowed before it works hard to free any. So its limit
// must hold that heap, however little of it the samples saw.

import type { Need } from "./decide.js";
import { headroom } from "./safe.js";
import { formatAmount, MiB } from "./usage.js";
import type { Container } from "./workloads.js";

/** Stacks, compiled code and the collector's own tables are outside the heap. */
const withOverhead = (heap: number) => heap + Math.max(heap / 4, 64 * MiB);

const scaled = (digits: string, unit = "") => Number(digits) * 1024 ** " kmgt".indexOf(unit.toLowerCase() || " ");
const hexadecimal = (digits: string) => Number.parseInt(digits, 16);

type Setting = [pattern: RegExp, read: (digits: string, unit?: string) => number];

/** Heaps of a fixed size, in bytes. */
const sizes: Setting[] = [
  [/(?:-Xm[xs]|-XX:(?:MaxHeapSize|InitialHeapSize|MaxRAM)=)(\d+)([kmgtKMGT])?/g, scaled],
  [/--max[-_](?:old[-_]space|heap)[-_]size[= ](\d+)/g, (digits) => Number(digits) * MiB],
  [/\bGOMEMLIMIT=["']?(\d+)(?:([KMGT])iB)?/g, scaled],
  [/\b(?:DOTNET|COMPlus)_GCHeapHardLimit=["']?(?:0x)?([\da-fA-F]+)/g, hexadecimal],
];

/** Heaps that are a percentage of the limit. */
const percentages: Setting[] = [
  [/-XX:MaxRAMPercentage=(\d+(?:\.\d+)?)/g, Number],
  [/-XX:MaxRAMFraction=(\d+)/g, (digits) => 100 / Number(digits)],
  [/--max[-_]old[-_]space[-_]size[-_]percentage[= ](\d+)/g, Number],
  [/\b(?:DOTNET|COMPlus)_GCHeapHardLimitPercent=["']?(?:0x)?([\da-fA-F]+)/g, hexadecimal],
];

const directMemory: Setting[] = [[/-XX:MaxDirectMemorySize=(\d+)([kmgtKMGT])?/g, scaled]];

/** What a runtime takes when nothing sets its heap. */
const defaults = [
  { sign: /(?:^|[\s/])java\s|\b(?:JAVA_TOOL_OPTIONS|JDK_JAVA_OPTIONS|JAVA_OPTS)=/, amount: 25, text: "Java's default" },
  { sign: /(?:^|[\s/])dotnet\s|\b(?:DOTNET|ASPNETCORE)_\w+=/, amount: 75, text: ".NET's default" },
];

/** The least memory limit that holds the heap. `peak` is the most that it used, and any of that may have been heap. */
export function heapNeed({ args = [], env = {} }: Container, peak: number): Need | undefined {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const expanded = args.map((arg) => arg.replace(/\$[({]?(\w+)[)}]?/g, (whole, name) => env[name] ?? whole));
  const text = [...variables, ...expanded].join(" ");
  const [size] = settingsIn(text, sizes).sort((a, b) => b.amount - a.amount);
  const [direct] = settingsIn(text, directMemory).sort((a, b) => b.amount - a.amount);
  const [given] = settingsIn(text, percentages).sort((a, b) => a.amount - b.amount);
  // -Xms says only where the heap begins.
  const isCapped = size !== undefined && /-Xmx|MaxHeapSize|GCHeapHardLimit=/.test(text);
  const share = isCapped ? undefined : (given ?? defaults.find(({ sign }) => sign.test(text)));

  const needs: Need[] = [];
  if (size) {
    const why = `${size.text} allows a heap of ${formatAmount("memory", size.amount)}`;
    needs.push({ amount: withOverhead(size.amount) + (direct?.amount ?? 0), why });
  }
  if (share) {
    const why = `the heap is only ${Math.round(share.amount)}% of the limit, by ${share.text}`;
    needs.push({ amount: (100 * headroom * peak) / share.amount, why });
  }
  // The value may be in a Secret, or be worked out by a script.
  if (/(?:-Xmx|MaxRAMPercentage=|--max[-_]old[-_]space[-_]size=)["']?\$/.test(text)) {
    needs.push({ amount: Infinity, why: "the size of its heap is in a variable that the manifest does not give" });
  }
  return needs.sort((a, b) => b.amount - a.amount)[0];
}

function settingsIn(text: string, settings: readonly Setting[]): { amount: number; text: string }[] {
  return settings
    .flatMap(([pattern, read]) =>
      [...text.matchAll(pattern)].map(([whole, digits = "", unit]) => ({ amount: read(digits, unit), text: whole })),
    )
    .filter(({ amount }) => amount > 0);
}
