import { sealedLabel } from "../../../api/guardrails.js";
import { needsSealing, sealedSecret } from "../../../bootstrap/sealed-secrets.js";
import { ignore } from "../../../kube/client/transport.js";
import { Secrets } from "../../../kube/objects/kinds.js";
import { chapPurpose, driverNamespace } from "../driver.js";
import type { Context } from "./context.js";

/** Seals the CHAP Secrets that an earlier edition wrote, or that a restore has brought back. */
export async function sealPlainSecrets({ store: { client }, keys }: Context): Promise<void> {
  const unmarked = await client.list(Secrets, { namespace: driverNamespace, labels: `!${sealedLabel}` });
  for (const secret of unmarked.filter((it) => it.data?.user && it.data.secret && needsSealing(it))) {
    await client.replace(Secrets, sealedSecret(keys, "worker", secret, chapPurpose)).catch(ignore(404, 409));
  }
}
