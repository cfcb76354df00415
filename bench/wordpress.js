// How closely the published method's request fits real WordPress and MariaDB, from five minutes of load.
// Run alone, on a cluster that has the example's images, with: node bench/wordpress.js [KUBECONFIG]
import { copyFile, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execaNode } from "execa";
import { packageRoot } from "../dist/host/paths.js";

// The preset leaves out no warm-up, so every sample under load is scored.
const method = "--preset published --runs 1 --duration 5m --interval 5s --no-verify".split(" ");

export async function run({ kubeconfig } = {}) {
  const folder = await mkdtemp(join(tmpdir(), "sendan-bench-"));
  const manifest = join(folder, "wordpress.yaml");
  const rightsize = async (...more) => {
    const words = ["rightsize", "run", "-f", manifest, "--service", "wordpress", ...method, "-o", "json", ...more];
    const env = kubeconfig ? { KUBECONFIG: kubeconfig } : {};
    const { stdout } = await execaNode(join(packageRoot, "bin/sendan.js"), words, { env });
    return JSON.parse(stdout);
  };
  try {
    await copyFile(join(packageRoot, "examples/wordpress/wordpress.yaml"), manifest);
    const sized = await rightsize("--write");
    // A new copy of the rewritten manifest: its "before" is the fit of the first run's request to new samples.
    const fresh = await rightsize();
    return [
      ...sized.recommendations.map(({ container, memory }) =>
        row(`${container}, on the same samples`, "2% or less", memory, "after"),
      ),
      ...fresh.recommendations.map(({ container, memory }) =>
        row(`${container}, in a fresh run`, "under 4.9%", memory, "before"),
      ),
      ...fresh.recommendations.map((recommendation) => wholeWorkingSet(recommendation, sized, fresh)),
    ];
  } finally {
    await rm(folder, { recursive: true });
  }
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

/** As `kubectl top` would show it, with the cached files that a run's samples leave out. */
function wholeWorkingSet({ container, memory }, ...runs) {
  const [first, bytes] = runs.map(
    ({ outcome }) => outcome.startUpFiles.find((each) => each.container === container)?.bytes ?? 0,
  );
  return {
    measure: `rightsize: gap of ${container}'s median, whole working set, in a fresh run`,
    value: percent(Math.abs(1 - (memory.analysis.typical + bytes) / memory.current)),
    target: "under 4.9%",
    note: `${mebibytes(bytes)} of it is files from start-up; the first run left out ${mebibytes(first)}`,
  };
}

function row(subject, target, memory, fit) {
  const { gap } = memory[fit];
  const request = fit === "after" ? memory.recommended : memory.current;
  return {
    measure: `rightsize: mean gap of ${subject}`,
    value: percent(gap.mean),
    target,
    note: `largest ${percent(gap.largest)}; request ${mebibytes(request)}, median use ${mebibytes(memory.analysis.typical)}`,
  };
}

if (process.argv[1] === import.meta.filename) console.table(await run({ kubeconfig: process.argv[2] }));
