// Continuous right-sizing runs here, where the kubelets' readings already are.
import { once } from "node:events";
import { messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import type { Informer } from "../../kube/client/informer.js";
import { whileLeading } from "../../kube/controller/election.js";
import { DaemonSets, Deployments, StatefulSets } from "../../kube/objects/kinds.js";
import type { Kind } from "../../kube/objects/objects.js";
import type { Owner } from "../../rightsize/continuous/learn.js";
import { hasOptedIn } from "../../rightsize/continuous/opt-in.js";
import { pause } from "../../time.js";
import { changeLogger, follow } from "../runtime.js";
import type { Kubelets } from "./kubelets.js";
import { Sizing } from "./sizing.js";

const lease = { namespace: "kube-system", name: "rightsizer" };

/** Until some workload opts in, it takes no Lease and watches no pod. From then on, one replica does the work. */
export async function runRightsizer(
  client: Client,
  kubelets: Kubelets,
  identity: string,
  stop: AbortSignal,
): Promise<void> {
  const owners: Informer<Owner>[] = [Deployments, StatefulSets, DaemonSets].map((kind) =>
    follow(client, kind as Kind<Owner>, stop),
  );
  while (!stop.aborted && !owners.some((informer) => informer.list().some(hasOptedIn))) await pause(2000, stop);

  const logError = changeLogger();
  const onError = (error: unknown): void => logError(messageOf(error));
  let sizing: Sizing | undefined;
  for (const informer of owners) informer.onChange((owner) => sizing?.wake(owner));
  while (!stop.aborted) {
    await whileLeading({ client, lease, identity, leaseSeconds: 30, onError }, stop, async (leading) => {
      const ended = leading.aborted || once(leading, "abort");
      sizing = new Sizing(client, owners, kubelets, leading);
      await ended;
      await sizing.stop();
    });
  }
}
