import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { PoolView } from "../../client/views/model.js";
import type { ClusterRow, Offer } from "../model.js";
import { Choice, Field, FormDialog, flavorOptions } from "./form.js";
import { poolTitle } from "./machines.js";
import { call } from "./server.js";

interface Props {
  row: ClusterRow;
  offer?: Offer;
  onClose(): void;
}

export function ScaleDialog({ row, pools, offer, onClose }: Props & { pools: PoolView[] }): VNode {
  const firstWorkers = pools.find(({ role }) => role === "worker")?.name ?? "ingress";
  // Only what was entered is sent, so that somebody else's change to the rest stands.
  const [entered, setEntered] = useState<{ pool: string; replicas?: string; flavor?: string }>({ pool: firstWorkers });
  const pool = pools.find(({ name }) => name === entered.pool);
  const replicas = entered.replicas === undefined ? undefined : Number(entered.replicas);
  const submit = (): Promise<unknown> => call(`clusters/${row.key}/scale`, { ...entered, replicas });
  return (
    <FormDialog title={`Scale ${row.name}`} verb="Scale" submit={submit} onClose={onClose}>
      <Choice
        label="Pool"
        options={pools.map((one) => [one.name, poolTitle(one)])}
        value={entered.pool}
        set={(pool) => setEntered({ pool })}
      />
      <Field
        label="Machines"
        isCount
        value={entered.replicas ?? String(pool?.replicas ?? "")}
        set={(replicas) => setEntered({ ...entered, replicas })}
      />
      <Choice
        label="Size"
        options={flavorOptions(offer)}
        value={entered.flavor ?? pool?.flavor ?? ""}
        set={(flavor) => setEntered({ ...entered, flavor })}
      />
      {pool?.autoscale && (
        <p class="note">
          It autoscales from {pool.autoscale.min} to {pool.autoscale.max}. Entering a number of machines ends that.
        </p>
      )}
      <p class="note">Another size replaces each of the pool's machines.</p>
    </FormDialog>
  );
}

export function UpgradeDialog({ row, offer, onClose }: Props): VNode {
  const versions = offer?.versions ?? [];
  const next = versions[versions.indexOf(row.wantedVersion) - 1] ?? row.wantedVersion;
  const [{ version, image }, setEntered] = useState({ version: next, image: "" });
  const images = offer?.images.filter((one) => one.version === version).map(({ name }) => name) ?? [];
  const submit = (): Promise<unknown> => call(`clusters/${row.key}/upgrade`, { version, image: image || undefined });
  return (
    <FormDialog title={`Upgrade ${row.name}`} verb="Upgrade" submit={submit} onClose={onClose}>
      <Choice
        label="Kubernetes version"
        options={versions.map((one) => [one, one === row.wantedVersion ? `${one} (current)` : one])}
        value={version}
        set={(version) => setEntered({ version, image: "" })}
      />
      <Choice
        label="Machine image"
        options={[["", version === row.wantedVersion ? "As it is" : "The Provider's default"], ...images]}
        value={image}
        set={(image) => setEntered({ version, image })}
      />
      <p class="note wide">Machines are replaced in turn. A cluster cannot go back a minor version.</p>
    </FormDialog>
  );
}
