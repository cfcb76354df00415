// What to tell HAProxy. Its config file holds no member: they all come and go through the runtime API, with no reload.
import type { Listener, Member } from "../drivers.js";
import type { StoredBalancer } from "./state.js";

type Settings = Pick<StoredBalancer, "address" | "healthCheck" | "closeUnhealthy" | "members">;

/** One member in one backend, as HAProxy reports it. */
export interface Slot {
  backend: string;
  address: string;
  mode: "ready" | "drain" | "maint";
  up: boolean;
  /** Whether its checks are switched on, and whether one has finished yet. */
  checking: boolean;
  checked: boolean;
}

/**
 * HAProxy closes the connections of a failing member even while it drains. So a draining member's checks are switched
 * off where it has connections, and go on in this backend, which has none.
 */
const watch = "watch";
const traffic = "traffic";
const slotName = ({ backend, address }: Pick<Slot, "backend" | "address">) => `${backend}/${address}`;

export function haproxyConfig(balancer: Settings, listener: Listener, socket: string): string {
  const { address, healthCheck } = balancer;
  const backends = [traffic, watch].map(
    (name) => `backend ${name}
  balance roundrobin
  source ${address}
  option httpchk
  http-check connect port ${healthCheck.port}${healthCheck.protocol === "https" ? " ssl" : ""}
  http-check send meth GET uri '${healthCheck.path.replaceAll("%", "%%")}' ver HTTP/1.1 hdr host ${address}
  http-check expect status 200`,
  );
  // What members are added with stands here too, so that a change to it restarts the process.
  return `# Members: ${memberSettings(balancer, listener, traffic, "ADDRESS")}
global
  nbthread 1
  maxconn 2000
  uid 65534
  gid 65534
  stats socket ${socket} mode 600 level admin
defaults
  mode tcp
  timeout connect 2s
  timeout check 3s
  timeout client 24h
  timeout server 24h
  timeout client-fin 1m
  timeout server-fin 1m
  option tcpka
  clitcpka-idle 1m
  retries 3
  option redispatch 1
frontend listener
  bind ${address}:${listener.port}
  default_backend ${traffic}
${backends.join("\n")}
`;
}

/** Reads the answer to `show servers state`. */
export function parseSlots(table: string): Slot[] {
  const [header = [], ...rows] = table
    .split("\n")
    .map((line) => line.replace(/^# /, "").split(" "))
    .filter((cells) => cells.length > 1);
  return rows.map((cells) => {
    const cell = (name: string) => cells[header.indexOf(name)] ?? "";
    const admin = Number(cell("srv_admin_state"));
    return {
      backend: cell("be_name"),
      address: cell("srv_name"),
      mode: admin & 0x01 ? "maint" : admin & 0x08 ? "drain" : "ready",
      up: cell("srv_op_state") === "2",
      checking: (Number(cell("srv_check_state")) & 0x04) !== 0,
      checked: Number(cell("srv_check_result")) !== 0 || Number(cell("srv_check_status")) > 2,
    };
  });
}

export function isHealthy({ address }: Member, slots: Slot[]): boolean {
  const own = slots.filter((slot) => slot.address === address);
  const watched = own.find(({ backend, checked }) => backend === watch && checked);
  return watched ? watched.up : own.some(({ backend, up, mode }) => backend === traffic && up && mode !== "maint");
}

function memberSettings(balancer: Settings, listener: Listener, backend: string, address: string): string {
  const { closeUnhealthy, healthCheck } = balancer;
  return [
    `${address}:${listener.memberPort}`,
    `check port ${healthCheck.port} inter 1500ms fastinter 500ms downinter 300ms rise 1 fall 3`,
    healthCheck.protocol === "https" && "check-ssl verify none",
    backend === traffic && listener.proxyProtocol && "send-proxy",
    closeUnhealthy && "on-marked-down shutdown-sessions",
  ]
    .filter(Boolean)
    .join(" ");
}

/** The commands that take HAProxy from the slots that it has to the balancer's members. None, once it is there. */
export function memberCommands(balancer: Settings, listener: Listener, slots: Slot[]): string[] {
  const wanted = balancer.members.flatMap(({ address, draining }) => [
    { backend: traffic, address, draining },
    ...(draining ? [{ backend: watch, address, draining: false }] : []),
  ]);
  const present = new Map(slots.map((slot) => [slotName(slot), slot]));
  const changes = wanted.flatMap(({ backend, address, draining }) => {
    const name = slotName({ backend, address });
    const slot = present.get(name);
    const commands = slot ? [] : [`add server ${name} ${memberSettings(balancer, listener, backend, address)}`];
    const isNew = !slot || slot.mode === "maint";
    // HAProxy takes a new server for healthy. Draining keeps traffic off it until it has been marked down.
    if (isNew)
      commands.push(`enable health ${name}`, `set server ${name} state drain`, `set server ${name} health down`);
    if (draining && (isNew || slot.mode !== "drain" || slot.checking)) {
      commands.push(`set server ${name} state drain`, `disable health ${name}`);
    }
    if (!draining && (isNew || slot.mode !== "ready" || !slot.checking)) {
      commands.push(`enable health ${name}`, `set server ${name} state ready`);
    }
    return commands;
  });
  const kept = new Set(wanted.map(slotName));
  const removals = slots
    .filter((slot) => !kept.has(slotName(slot)) && slot.mode !== "maint")
    .flatMap((slot) => [`set server ${slotName(slot)} state maint`, `shutdown sessions server ${slotName(slot)}`]);
  return [...changes, ...removals];
}

/**
 * Deletes the slots of removed members. HAProxy refuses while a connection is left, and cannot be made to end one that
 * is half closed towards a dead machine. Such a slot gets no traffic, so it may wait for the next change.
 */
export function tidyingCommands(slots: Slot[]): string[] {
  return slots.filter(({ mode }) => mode === "maint").map((slot) => `del server ${slotName(slot)}`);
}
