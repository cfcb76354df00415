import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ClusterDetail, EventView } from "../../client/views/model.js";
import { messageOf } from "../../errors.js";
import type { ClusterRow, TenantView } from "../model.js";
import { ScaleDialog, UpgradeDialog } from "./change-dialogs.js";
import { Version } from "./cluster-table.js";
import { Machines } from "./machines.js";
import { call, useRepeated } from "./server.js";
import { Badge, Card, Loading, Problem, When } from "./widgets.js";
import { capitalised } from "./words.js";
import { Workloads } from "./workloads.js";

export function ClusterPage({ row, tenant }: { row: ClusterRow; tenant?: TenantView }): VNode {
  const [{ detail, problem }, setSeen] = useState<{ detail?: ClusterDetail; problem?: string }>({});
  const [dialog, setDialog] = useState<"scale" | "upgrade">();
  const [download, setDownload] = useState<{ isBusy?: boolean; problem?: string }>({});
  useRepeated(
    () =>
      call<ClusterDetail>(`clusters/${row.key}`).then(
        (detail) => setSeen({ detail }),
        // What has been seen stays, under the page's own notice of the outage.
        (error) => setSeen((old) => (old.detail ? old : { problem: messageOf(error) })),
      ),
    1000,
  );
  const saveKubeconfig = async (): Promise<void> => {
    if (download.isBusy) return;
    setDownload({ isBusy: true });
    setDownload({ problem: await downloadKubeconfig(row).then(() => undefined, messageOf) });
  };
  const offer = tenant?.offers.find(({ provider }) => provider === row.provider);
  const onClose = (): void => setDialog(undefined);
  return (
    <>
      <div class="title">
        <a class="crumb" href={`#/?tenant=${row.tenant}`}>
          {row.tenant}
        </a>
        <h1>{row.name}</h1>
        <Badge state={row.state} />
        {row.simulated && <span class="tag">Simulated</span>}
        {!tenant?.mayWrite && <span class="tag">Read-only</span>}
        <div class="actions">
          <button type="button" aria-busy={download.isBusy} onClick={saveKubeconfig}>
            Download kubeconfig
          </button>
          {tenant?.mayWrite && (
            <>
              <button type="button" disabled={!detail} onClick={() => setDialog("scale")}>
                Scale
              </button>
              <button type="button" class="primary" onClick={() => setDialog("upgrade")}>
                Upgrade
              </button>
            </>
          )}
        </div>
      </div>
      <p class={`condition ${row.state}`} role="status">
        {capitalised(row.message)}
      </p>
      {detail?.notices.map(({ label, text }) => (
        <p key={label + text} class="note">
          <b>{label}:</b> {text}
        </p>
      ))}
      <Problem message={download.problem ?? problem} />
      {!detail && !problem && <Loading what="its machines" />}
      {detail && (
        <div class="columns">
          <div>
            <Machines pools={detail.pools} />
            <Events events={detail.events} />
          </div>
          <div>
            <Facts row={row} detail={detail} />
            <Workloads row={row} />
          </div>
        </div>
      )}
      {dialog === "scale" && detail && <ScaleDialog row={row} pools={detail.pools} offer={offer} onClose={onClose} />}
      {dialog === "upgrade" && <UpgradeDialog row={row} offer={offer} onClose={onClose} />}
    </>
  );
}

async function downloadKubeconfig({ key, name, tenant }: ClusterRow): Promise<void> {
  const { kubeconfig } = await call<{ kubeconfig: string }>(`clusters/${key}/kubeconfig`, {});
  const href = URL.createObjectURL(new Blob([kubeconfig], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: `${name}.${tenant}.kubeconfig` }).click();
  URL.revokeObjectURL(href);
}

const endpointNames: Record<string, string> = { api: "API", ingress: "Ingress" };

function Facts({ row, detail }: { row: ClusterRow; detail: ClusterDetail }): VNode {
  const { image, endpoints, lastBackup, certificatesExpire, addons } = detail;
  const facts = {
    Version: <Version row={row} />,
    Provider: row.provider,
    Image: image,

    ...Object.fromEntries(
      endpoints.map(({ name, address, hostname }) => [
        endpointNames[name] ?? name,
        <code key={name}>{hostname ?? address}</code>,
      ]),
    ),
    "Last good backup": lastBackup ? <When time={lastBackup} /> : "None yet",
    "Certificates end": certificatesExpire && <When time={certificatesExpire} />,
    Labels: row.labels.join("\n"),
    "Add-ons": addons.map(({ name, state, message }) => (state === "ready" ? name : `${name} (${message})`)).join(", "),
  };
  return (
    <Card title="Details">
      <dl>
        {Object.entries(facts).map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            ),
        )}
      </dl>
    </Card>
  );
}

function Events({ events }: { events: EventView[] }): VNode {
  return (
    <Card title="Events">
      {events.length === 0 && <p class="note">Nothing has happened lately.</p>}
      <ol class="rows events">
        {events.map(({ id, at, warning, about, reason, message }) => (
          <li key={id}>
            <When time={at} />
            <span>{about}</span>
            <span>
              {warning && <Badge state="stalled">Warning</Badge>} {message || reason}
            </span>
          </li>
        ))}
      </ol>
    </Card>
  );
}
