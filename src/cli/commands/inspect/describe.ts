import { type Backup, Backups } from "../../../api/backup.js";
import { type Cluster, Clusters } from "../../../api/cluster.js";
import { type LoadBalancer, LoadBalancers } from "../../../api/load-balancer.js";
import { type Machine, Machines } from "../../../api/machine.js";
import { type MachinePool, MachinePools, sizeOf } from "../../../api/machine-pool.js";
import { partsOf, roles } from "../../../api/names.js";
import { isBehind, runningRevision } from "../../../api/revisions.js";
import { bootstrapRevision } from "../../../api/versions.js";
import type { Client } from "../../../kube/client/client.js";
import { type Conditions, currentCondition } from "../../../kube/objects/conditions.js";
import { type Event, Events } from "../../../kube/objects/kinds.js";
import { isDeleting, type KubeObject } from "../../../kube/objects/objects.js";
import { columns } from "../../../table.js";
import { formatDuration } from "../../../time.js";
import { oneLine } from "../../progress.js";
import { typedName } from "../../../client/session.js";

export interface Parts {
  cluster: Cluster;
  balancers: LoadBalancer[];
  pools: MachinePool[];
  machines: Machine[];
  backups: Backup[];
  events: Event[];
}

interface Branch {
  text: string;
  children?: Branch[];
}

type Reported = KubeObject & { status?: Conditions };

const [shownBackups, shownEvents] = [5, 20];

export async function fetchParts(client: Client, cluster: Cluster): Promise<Parts> {
  const { name, namespace } = cluster.metadata;
  const selection = partsOf(cluster.metadata);
  const [balancers, pools, machines, backups, ofParts, ofCluster] = await Promise.all([
    client.list(LoadBalancers, selection),
    client.list(MachinePools, selection),
    client.list(Machines, selection),
    client.list(Backups, { namespace }),
    client.list(Events, selection),
    client.list(Events, { namespace, fields: `involvedObject.kind=${Clusters.kind},involvedObject.name=${name}` }),
  ]);
  const events = [...new Map([...ofParts, ...ofCluster].map((event) => [event.metadata.name, event])).values()];
  return { cluster, balancers, pools, machines, backups: backups.filter(({ spec }) => spec.cluster === name), events };
}

/** A cluster as a tree, in which each part that is not ready says what it waits for, and then its recent events. */
export function description({ cluster, balancers, pools, machines, backups, events }: Parts, now: number): string {
  const ago = (time?: string): string => (time ? `${formatDuration(now - Date.parse(time))} ago` : "");
  const sections: Branch[] = [
    { text: "Endpoints", children: endpointBranches(cluster) },
    { text: "Load balancers", children: aligned(balancers, balancerCells) },
    { text: "Pools", children: poolBranches(pools, machines) },
    { text: "Add-ons", children: addonBranches(cluster) },
    { text: "Backups", children: backupBranches(backups, ago) },
  ];
  const tree = draw(sections.map((one) => (one.children?.length ? one : { text: `${one.text}: none` })));
  return [...heading(cluster, now), ...tree, ...eventLines(events, ago)].join("\n");
}

function heading(cluster: Cluster, now: number): string[] {
  const { metadata, spec, status } = cluster;
  const { state, message } = currentCondition(cluster);
  const running = status?.version ?? spec.version;
  const database = status?.database && currentCondition(cluster, status.database);
  const hosted = status?.hosted && currentCondition(cluster, status.hosted);
  const autoscaler = spec.workers.some(({ autoscale }) => autoscale) && currentCondition(cluster, status?.autoscaler);
  const expiry = status?.certificatesExpire && formatDuration(Date.parse(status.certificatesExpire) - now);
  const facts = [
    running === spec.version ? running : `${running} → ${spec.version}`,
    `on ${spec.provider}`,
    status?.machines && `${status.machines} machines healthy`,
    expiry && `certificates valid for ${expiry}`,
    spec.paused && "paused",
    spec.deletionProtection && "protected from deletion",
    isDeleting(cluster) && "being deleted",
  ];
  return [
    `${markOf(state)} Cluster ${metadata.namespace}/${metadata.name}: ${facts.filter(Boolean).join(", ")}`,
    `│ ${state === "ready" ? "Ready" : state === "stalled" ? "Stalled" : "Now"}: ${oneLine(message)}`,
    ...(hosted ? [`│ Control plane: ${oneLine(hosted.message)}`] : []),
    ...(database && database.state !== "ready" ? [`│ Database: ${oneLine(database.message)}`] : []),
    ...(autoscaler ? [`│ Autoscaler: ${oneLine(autoscaler.message)}`] : []),
    ...(isBehind(cluster) ? [`│ Behind: ${behindAdvice(cluster)}`] : []),
    ...(status?.deprecatedApis ?? []).map(
      ({ api, removedIn }) => `│ Warning: clients use ${oneLine(api)}, which ${oneLine(removedIn)} removes`,
    ),
    ...(status?.sharedHosts ?? []).map(
      (names) =>
        `│ Warning: ${names.join(", ")} share a hypervisor. To move one, run: sendan machine replace ${names.at(-1)}`,
    ),
  ];
}

function behindAdvice(cluster: Cluster): string {
  const cause = `its machines' configuration is revision ${runningRevision(cluster)}, and new ones get ${bootstrapRevision}`;
  return `${cause}. To replace the rest, run: sendan upgrade ${typedName(cluster)}`;
}

function markOf(state: string): string {
  return state === "ready" ? "✓" : state === "stalled" ? "✗" : "…";
}

/** One line for each object: its mark, its name, its cells, and what it waits for. */
function aligned<T extends Reported>(objects: T[], cellsOf: (object: T) => (string | undefined)[]): Branch[] {
  const rows = objects.map((object) => {
    const { state, message } = currentCondition(object);
    const cells = [object.metadata.name, ...cellsOf(object), state === "ready" ? "" : message];
    return { state, cells: cells.map((cell) => oneLine(cell ?? "-")) };
  });
  const lines = columns(rows.map(({ cells }) => cells));
  return rows.map(({ state }, index) => ({ text: `${markOf(state)} ${lines[index]}` }));
}

function endpointBranches({ status }: Cluster): Branch[] {
  const rows = Object.entries(status?.endpoints ?? {}).map(([name, at]) => [
    name,
    at?.address ?? "",
    at?.hostname ?? "",
  ]);
  return columns(rows).map((text) => ({ text }));
}

function balancerCells({ status }: LoadBalancer): (string | undefined)[] {
  const members = status?.members ?? [];
  const serving = members.filter(({ healthy, draining }) => healthy && !draining);
  return [status?.address, `${serving.length}/${members.length} members serving`];
}

function poolBranches(pools: MachinePool[], machines: Machine[]): Branch[] {
  const ordered = pools.toSorted((a, b) => roles.indexOf(a.spec.role) - roles.indexOf(b.spec.role));
  const poolLines = aligned(ordered, ({ metadata, spec, status }) => [
    `${status?.healthy ?? 0}/${sizeOf({ metadata, spec })} healthy`,
    `${status?.upToDate ?? 0} up to date`,
    spec.autoscale ? `${spec.template.flavor}, ${spec.autoscale.min} to ${spec.autoscale.max}` : spec.template.flavor,
  ]);
  const sorted = machines.toSorted((a, b) => a.metadata.name.localeCompare(b.metadata.name, "en", { numeric: true }));
  const machineLines = aligned(sorted, ({ spec, status }) => [
    [status?.health ?? "starting", ...(spec.retire ? ["retiring"] : [])].join(", "),
    spec.template.version,
    status?.address,
    spec.zone,
  ]);
  const owners = sorted.map((machine) => ordered.findIndex((pool) => pool.metadata.name === machine.spec.pool));
  const linesOf = (pool: number): Branch[] => machineLines.filter((_, index) => owners[index] === pool);
  return [...poolLines.map((line, index) => ({ ...line, children: linesOf(index) })), ...linesOf(-1)];
}

function addonBranches({ status }: Cluster): Branch[] {
  const { installed = [], postponed = [] } = status?.addons ?? {};
  return [
    ...installed.map(({ name, ready, message }) => ({
      text: ready ? `${markOf("ready")} ${name}` : `${markOf("waiting")} ${name}   ${oneLine(message)}`,
    })),
    ...postponed.map(({ name, bootstrapRevision }) => ({
      text: `${markOf("waiting")} ${name}   its present edition waits for revision ${bootstrapRevision} of the machines`,
    })),
  ];
}

function backupBranches(backups: Backup[], ago: (time?: string) => string): Branch[] {
  const timeOf = ({ metadata, status }: Backup): string => status?.takenAt ?? metadata.creationTimestamp ?? "";
  const newest = backups.toSorted((a, b) => timeOf(b).localeCompare(timeOf(a))).slice(0, shownBackups);
  const more = backups.length - newest.length;
  const lines = aligned(newest, (backup) => [backup.spec.reason, backup.status?.version, ago(timeOf(backup))]);
  return more > 0 ? [...lines, { text: `and ${more} older` }] : lines;
}

function eventLines(events: Event[], ago: (time?: string) => string): string[] {
  const timeOf = (event: Event): string =>
    event.eventTime ?? event.lastTimestamp ?? event.metadata.creationTimestamp ?? "";
  const recent = events.toSorted((a, b) => Date.parse(timeOf(a)) - Date.parse(timeOf(b))).slice(-shownEvents);
  const rows = recent.map((event) => {
    const message = `${event.type === "Warning" ? "Warning: " : ""}${event.message ?? ""}`;
    return [ago(timeOf(event)), event.involvedObject.name ?? "", event.reason ?? "", message].map(oneLine);
  });
  return rows.length > 0 ? ["", "Events", ...columns(rows).map((line) => `  ${line}`)] : [];
}

function draw(branches: Branch[]): string[] {
  return branches.flatMap(({ text, children = [] }, index) => {
    const [joint, stem] = index === branches.length - 1 ? ["└─ ", "   "] : ["├─ ", "│  "];
    return [joint + text, ...draw(children).map((line) => stem + line)];
  });
}
