// Scores the strategies on public traces, as `sendan rightsize backtest` does on a user's history.
// Usage: node bench/backtest.js DATA. docs/rightsize-strategies.md says what DATA holds.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { backtest, MiB, readSamples } from "../dist/rightsize/index.js";

const traces = [
  { name: "Google", prefix: "google-job-mem", scale: 100 * MiB, mostSlack: 0.65, mostOver: "0.25%" },
  {
    name: "Google, hourly",
    prefix: "google-job-mem",
    scale: 100 * MiB,
    mostSlack: 0.5,
    mostOver: "0.1%",
    hourly: true,
  },
  { name: "Alibaba", prefix: "alibaba-pod-mem", scale: 100 * MiB, mostSlack: 0.85, mostOver: "0.25%" },
  { name: "Bitbrains", prefix: "bitbrains-vm-mem", scale: MiB },
];

export async function run({ data }) {
  const rows = [];
  for (const trace of traces) {
    const { name, hourly, mostSlack, mostOver } = trace;
    const series = await readTrace(join(data, "traces"), trace);
    const usages = series.map((one, index) => ({ workload: String(index), memory: { metric: name, replicas: [one] } }));
    const strategies = hourly ? ["safe", "vpa"] : ["safe", "vpa", "median", "krr"];
    const [safe, vpa, ...others] = backtest(usages, { hourly, strategies });
    const sized = ({ containers, measured }) => `${containers.length} of ${measured} series sized`;
    rows.push(
      {
        measure: `safe's slack over VPA's: ${name}`,
        value: (safe.slack / vpa.slack).toFixed(2),
        target: mostSlack ? `at most ${mostSlack}` : "",
        note: `${percent(safe.slack, 1)} against ${percent(vpa.slack, 1)}; ${sized(safe)}`,
      },
      {
        measure: `samples over safe's request: ${name}`,
        value: percent(safe.over, 2),
        target: mostOver ? `at most ${mostOver}` : "",
        note: `VPA ${percent(vpa.over, 2)}`,
      },
      ...others.map((score) => ({
        measure: `${score.strategy}'s slack: ${name}`,
        value: percent(score.slack, 1),
        target: "",
        note: `${percent(score.over, 2)} over; ${sized(score)}`,
      })),
    );
  }
  return rows;
}

async function readTrace(folder, { prefix, scale }) {
  const files = (await readdir(folder)).filter((file) => file.startsWith(prefix)).sort();
  if (files.length === 0) throw new Error(`${folder} has no ${prefix}*.csv`);
  const usages = await Promise.all(
    files.map((file) => readSamples({ memory: join(folder, file) }, { units: { memory: "bytes" } })),
  );
  return usages
    .flat()
    .flatMap(({ memory }) => memory.replicas)
    .map(({ times, values }) => ({ times, values: values.map((value) => value * scale) }));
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
