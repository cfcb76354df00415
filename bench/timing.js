// Times work in several rounds, and reports the median.
export const rounds = 3;

export async function seconds(work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

export function row(measure, times, target = "30 s or less") {
  const sorted = times.toSorted((a, b) => a - b).map((time) => time.toFixed(1));
  return {
    measure,
    value: `${sorted[Math.floor(rounds / 2)]} s`,
    target,
    note: `median of ${sorted.join(", ")}`,
  };
}
