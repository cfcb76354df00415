// How long real machines take: from `sendan apply` to Ready, beside kubeadm, and from a worker's death to its replacement.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "yaml";
import { Machines } from "../dist/api/machine.js";
import { packageRoot } from "../dist/host/paths.js";
import { Client } from "../dist/kube/client.js";
import { managerConnection } from "../dist/manager/embedded/index.js";
import { median } from "../dist/rightsize/statistics.js";
import { waitFor } from "../dist/time.js";
import { timeKubeadm } from "./kubeadm/cluster.js";

const rounds = 3;
const example = join(packageRoot, "examples/cluster.yaml");

async function seconds(work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

function row(measure, times, target = "30 s or less") {
  const sorted = times.toSorted((a, b) => a - b).map((time) => time.toFixed(1));
  return {
    measure,
    value: `${sorted[Math.floor(rounds / 2)]} s`,
    target,
    note: `median of ${sorted.join(", ")}`,
  };
}

/** `sendan` runs the command against a manager that is up, with its images cached. */
export async function run({ sendan }) {
  const manager = new Client(managerConnection());
  const workers = () => manager.list(Machines, { labels: { "sendan.dev/role": "worker" } });
  const creations = [];
  const replacements = [];
  const byKubeadm = [];
  for (let round = 0; round < rounds; round++) {
    creations.push(await seconds(() => sendan("apply", "-f", example, "--wait")));

    const [{ metadata: victim }] = await workers();
    const isReplaced = async () =>
      (await workers()).some(({ metadata, status }) => metadata.name !== victim.name && status?.health === "healthy");
    const heal = async () => {
      await sendan("machine", "kill", victim.name);
      await waitFor("the replacement", isReplaced, { timeoutMs: 300_000, intervalMs: 200 });
    };
    replacements.push(await seconds(heal));
    await sendan("delete", "shop", "--yes", "--wait");
    byKubeadm.push(await timeKubeadm(parse(await readFile(example, "utf8")).spec));
  }
  await manager.close();
  return [
    row("apply to Ready, one machine of each role", creations),
    row("the same by kubeadm", byKubeadm, ""),
    {
      measure: "Sendan over kubeadm",
      value: (median(creations) / median(byKubeadm)).toFixed(2),
      target: "0.5 or less",
    },
    row("a worker killed, to its replacement Ready", replacements),
  ];
}
