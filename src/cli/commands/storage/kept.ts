import { KeptVolumeSets } from "../../../api/storage-tenant.js";
import { existing, type ManagerOptions, withManager } from "../../../client/session.js";
import { columns } from "../../../table.js";
import { counted } from "../../../words.js";
import { confirmByName } from "../../confirm.js";
import type { WaitOptions } from "../../options.js";
import { note } from "../../output.js";
import { untilGone } from "../../wait.js";

export const volumesText = ({ volumes, capacity }: { volumes: number; capacity: string }) =>
  `${counted(volumes, "volume")} (${capacity})`;

export function listKept(options: ManagerOptions): Promise<void> {
  return withManager(options, async ({ client }) => {
    const sets = (await client.list(KeptVolumeSets)).filter(
      ({ spec }) => spec.namespace === (options.namespace ?? spec.namespace),
    );
    if (sets.length === 0) return note("No volume of a deleted cluster is kept.");
    const rows = sets.flatMap(({ metadata, spec, status }) =>
      (status?.volumes ?? [{ id: "(not yet listed)", size: "", claim: "" }]).map(({ id, claim = "", size }) => [
        metadata.name,
        spec.provider,
        claim,
        size,
        id,
      ]),
    );
    console.log(columns([["NAME", "PROVIDER", "CLAIM", "SIZE", "VOLUME"], ...rows]).join("\n"));
  });
}

export function removeKept(name: string, options: WaitOptions & { yes?: boolean }): Promise<void> {
  return withManager(options, async (session) => {
    const kept = await existing(session, KeptVolumeSets, name);
    if (!options.yes) {
      const what = kept.status?.used ? volumesText(kept.status.used) : "the volumes";
      const warning = `This destroys ${what} of the deleted cluster ${kept.spec.namespace}/${kept.spec.cluster}, for good.`;
      await confirmByName(warning, kept.spec.cluster);
    }
    await session.client.delete(KeptVolumeSets, kept.metadata);
    if (options.wait) await untilGone(session.client, KeptVolumeSets, kept, options.timeout);
    console.log(`keptvolumeset/${name} ${options.wait ? "deleted" : "is being deleted"}`);
  });
}
