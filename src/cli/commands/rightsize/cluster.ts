import { type Command, Option } from "commander";
import type { Client } from "../../../kube/client/client.js";
import type { MeterName } from "../../../rightsize/live/meter.js";

export interface ClusterOptions {
  kubeconfig?: string;
  context?: string;
  metrics?: MeterName;
}

const sources: MeterName[] = ["kubelet", "metrics-api"];

/** Adds the options of the commands that measure a running cluster. */
export function addClusterOptions(command: Command): Command {
  const options = [
    new Option("--kubeconfig <file>", "the cluster (default: $KUBECONFIG, or ~/.kube/config)"),
    new Option("--context <name>", "a context of the kubeconfig other than its current one"),
    new Option("--metrics <source>", "where to read use (default: the first that answers)").choices(sources),
  ];
  for (const option of options) command.addOption(option.helpGroup("Cluster:"));
  return command;
}

/** `work` also gets the namespace of the kubeconfig's context. */
export async function withCluster<T>(
  { kubeconfig, context }: ClusterOptions,
  work: (client: Client, namespace: string) => Promise<T>,
): Promise<T> {
  const [{ Client }, { loadKubeconfig }] = await Promise.all([
    import("../../../kube/client/client.js"),
    import("../../../kube/client/kubeconfig.js"),
  ]);
  const { connection, namespace } = loadKubeconfig({ path: kubeconfig, context });
  const client = new Client(connection);
  try {
    return await work(client, namespace);
  } finally {
    await client.close();
  }
}
