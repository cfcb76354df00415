// Advises from the first 70% of each series of public traces, and scores the advice on the rest.
// Usage: node bench/backtest.js DATA. docs/rightsize.md says what DATA holds.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { advise, fitOf, MiB, readSamples } from "../dist/rightsize/index.js";

const traces = [
  { name: "Google", prefix: "google-job-mem", scale: 100 * MiB, mostSlack: 0.7 },
  { name: "Alibaba", prefix: "alibaba-pod-mem", scale: 100 * MiB, mostSlack: 0.85 },
  { name: "Bitbrains", prefix: "bitbrains-vm-mem", scale: MiB },
];

export async function run({ data }) {
  const rows = [];
  for (const trace of traces) {
    const all = await readTrace(join(data, "traces"), trace);
    // The parameters of `safe` were chosen on the first, third, fifth... series alone.
    const parts = {
      all,
      "tuning half": all.filter((_, index) => index % 2 === 0),
      "held-out half": all.filter((_, index) => index % 2 === 1),
    };
    for (const [part, series] of Object.entries(parts)) {
      const [safe, vpa] = [score(series, "safe"), score(series, "vpa")];
      const where = `${trace.name}, ${part}`;
      rows.push(
        {
          measure: `safe's slack over VPA's: ${where}`,
          value: (safe.slack / vpa.slack).toFixed(2),
          target: trace.mostSlack ? `at most ${trace.mostSlack}` : "",
          note: `${percent(safe.slack, 1)} against ${percent(vpa.slack, 1)}; ${safe.sized} of ${series.length} series sized`,
        },
        {
          measure: `samples over safe's request: ${where}`,
          value: percent(safe.over, 2),
          target: trace.mostSlack ? "at most 0.25%" : "",
          note: `VPA ${percent(vpa.over, 2)}`,
        },
      );
    }
    for (const strategy of ["median", "krr"]) {
      const { slack, over, sized } = score(all, strategy);
      const note = `${percent(over, 2)} over; ${sized} of ${all.length} series sized`;
      rows.push({ measure: `${strategy}'s slack: ${trace.name}`, value: percent(slack, 1), target: "", note });
    }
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

function score(series, strategy) {
  const fits = series.flatMap(({ times, values }) => {
    const cut = Math.floor(0.7 * times.length);
    const part = (...range) => [{ times: times.slice(...range), values: values.slice(...range) }];
    const usage = [{ workload: "trace", memory: { metric: "trace", replicas: part(0, cut) } }];
    const { recommended } = advise({ usage }, { strategy }).recommendations[0].memory;
    return recommended === null ? [] : [fitOf(part(cut), recommended)];
  });
  const mean = (key) => fits.reduce((sum, fit) => sum + fit[key], 0) / fits.length;
  return { slack: mean("slack"), over: mean("over"), sized: fits.length };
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
