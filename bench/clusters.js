// How long real machines take: from `sendan apply` to Ready, beside kubeadm, and from a worker's death to its replacement.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "yaml";
import { Machines } from "../dist/api/machine.js";
import { packageRoot } from "../dist/host/paths.js";
import { Client } from "../dist/kube/client/client.js";
import { Events } from "../dist/kube/objects/kinds.js";
import { managerConnection } from "../dist/manager/embedded/index.js";
import { median } from "../dist/rightsize/statistics.js";
import { waitFor } from "../dist/time.js";
import { timeKubeadm } from "./kubeadm/cluster.js";
import { rounds, row, seconds } from "./timing.js";

const example = join(packageRoot, "examples/cluster.yaml");

/** `sendan` runs the command against a manager that is up, with its images cached. */
export async function run({ sendan }) {
  const manager = new Client(managerConnection());
  const workers = () => manager.list(Machines, { labels: { "sendan.dev/role": "worker" } });
  const creations = [];
  const replacements = [];
  const byKubeadm = [];
  for (let round = 0; round < rounds; round++) {
    const appliedAt = Date.now();
    const whole = await seconds(() => sendan("apply", "-f", example, "--wait"));
    const admissions = await manager.list(Events, { fields: "reason=AdmitNode" });
    const nodes = (Math.max(...admissions.map(({ eventTime }) => Date.parse(eventTime))) - appliedAt) / 1000;
    creations.push({ nodes, whole });

    const [{ metadata: victim }] = await workers();
    const isReplaced = async () =>
      (await workers()).some(({ metadata, status }) => metadata.name !== victim.name && status?.health === "healthy");
    const heal = async () => {
      await sendan("machine", "kill", victim.name);
      await waitFor("the replacement", isReplaced, { timeoutMs: 300_000, intervalMs: 200 });
    };
    replacements.push(await seconds(heal));
    await sendan("delete", "shop", "--purge", "--yes", "--wait");
    byKubeadm.push(await timeKubeadm(parse(await readFile(example, "utf8")).spec));
  }
  await manager.close();
  const beside = (part, ours, theirs, target) => {
    const [sendans, kubeadms] = [creations, byKubeadm].map((all) => all.map((times) => times[part]));
    const ratio = (median(sendans) / median(kubeadms)).toFixed(2);
    return [
      row(ours, sendans, ""),
      row(theirs, kubeadms, ""),
      { measure: "Sendan over kubeadm", value: ratio, target },
    ];
  };
  return [
    ...beside("whole", "apply to Ready, one machine of each role", "kubeadm, to Ready Nodes and DNS", "0.5 or less"),
    ...beside("nodes", "apply to three Ready Nodes", "kubeadm, to three Ready Nodes", ""),
    row("a worker killed, to its replacement Ready", replacements),
  ];
}
