import { Transport } from "../../dist/kube/client/transport.js";
import { webhookConnection } from "../../dist/manager/embedded/connection.js";
import { requireInstallation } from "../../dist/manager/embedded/home.js";
import { servicePid } from "../../dist/manager/embedded/index.js";
import { waitFor } from "../../dist/time.js";
import { pick } from "./fleet.js";
import { samplesOf } from "./meters.js";

/** Kills the controllers. Answers with the seconds until a change reaches the cloud, and until every queue is empty. */
export async function restart(fleet) {
  const controllers = new Transport(webhookConnection(requireInstallation().state));
  const began = performance.now();
  const since = () => (performance.now() - began) / 1000;
  const patience = { timeoutMs: 600_000, intervalMs: 500 };
  process.kill(servicePid("controllers"), "SIGKILL");

  // The change is refused until the webhook is back.
  await waitFor("a change to reach the cloud", () => fleet.probe(pick(fleet.clusters.list())), patience);
  const acting = since();
  const isIdle = async () => {
    const depths = await samplesOf(controllers, "sendan_queue_depth");
    return depths.length > 0 && depths.every(({ value }) => value === 0);
  };
  await waitFor("every object to have had a pass", isIdle, patience);
  await controllers.close();
  return { acting, caughtUp: since() };
}
