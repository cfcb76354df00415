// The part of a failure's report that only real machines have: their journals, and what goes on inside each cluster.

import { Machines } from "../../src/api/machine.js";
import { clusterSelector } from "../../src/api/names.js";
import { lookInside } from "../../src/client/inside.js";
import type { Client } from "../../src/kube/client/client.js";
import { Pods } from "../../src/kube/objects/kinds.js";
import { homeAt } from "../../src/manager/embedded/home.js";
import { isReady } from "../../src/rightsize/live/pods.js";
import { sendan } from "./cli.js";
import { clustersToReport, eventsIn, joined, logsIn, managerReport, section } from "./failures.js";

const mostOfAKind = 4;

/** All that there is to say of the manager in $SENDAN_HOME. `manager` is missing if it never started. */
export async function installationReport(manager?: Client) {
  const logs = logsIn(homeAt().logs);
  if (!manager) return logs;
  const clusters = await clustersToReport(manager);
  return joined([
    managerReport(manager),
    ...clusters.map((one) => section(`inside ${one.metadata.name}`, () => lookInside(manager, one, inside), 200)),
    ...clusters.map(({ metadata }) => journals(manager, metadata)),
    logs,
  ]);
}

async function journals(manager: Client, cluster) {
  const unwell = (await manager.list(Machines, clusterSelector(cluster))).filter(
    ({ status }) => status?.health !== "healthy",
  );
  const journalOf = async ({ name, namespace }) => {
    const command = ["machine", "exec", name, "-n", namespace, "--", "journalctl", "--no-pager", "--lines=25"];
    // A frozen machine never answers.
    const { stdout, stderr } = await sendan(command, { timeout: 15_000 });
    return stdout + stderr;
  };
  return joined(
    unwell
      .slice(0, mostOfAKind)
      .map(({ metadata }) => section(`${metadata.name}'s journal`, () => journalOf(metadata))),
  );
}

async function inside(client: Client) {
  const restarted = ({ status }) => status.containerStatuses?.some(({ restartCount }) => restartCount > 0);
  const unwell = (await client.list(Pods)).filter((pod) => !isReady(pod) || restarted(pod));
  const logs = unwell.slice(0, mostOfAKind).flatMap(({ metadata: { namespace, name }, spec }) =>
    spec.containers.map(({ name: container }) => {
      const call = { path: `/api/v1/namespaces/${namespace}/pods/${name}/log`, query: { container, tailLines: 15 } };
      return section(`the log of ${namespace}/${name}, ${container}`, () => client.text(call));
    }),
  );
  return joined([section("its warnings", () => eventsIn(client, "type=Warning")), ...logs]);
}
