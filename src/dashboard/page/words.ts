import type { Role } from "../../api/names.js";
import type { State } from "../../client/views/model.js";

export const stateNames: Record<State, string> = {
  stalled: "Stalled",
  working: "Working",
  paused: "Paused",
  ready: "Ready",
};

export const roleNames: Record<Role, string> = {
  etcd: "etcd",
  "control-plane": "Control plane",
  ingress: "Ingress",
  worker: "Workers",
};

export const figure = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;

export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function bytes(amount: number): string {
  const units = ["MiB", "GiB", "TiB"];
  const index = Math.max(
    0,
    units.findLastIndex((_, at) => amount >= 1024 ** (at + 2)),
  );
  return `${figure(amount / 1024 ** (index + 2))} ${units[index]}`;
}

const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const secondsIn = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;

/** Such as `3m ago` or `in 20d`. */
export function fromNow(time: string): string {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, size] = secondsIn.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
  return relative.format(Math.trunc(seconds / size), unit);
}

/** The server's messages start in lower case, as on a terminal. */
export function capitalised(message: string): string {
  return message.replace(/^[a-z](?=[a-z]* )(?!tcd )/, (first) => first.toUpperCase());
}
