// What the dashboard's server and its page say to each other. Both import this file.
import type { Role } from "../api/names.js";
import type { Advised } from "../fleet/advised.js";

/** The most urgent first. */
export const states = ["stalled", "working", "paused", "ready"] as const;
export type State = (typeof states)[number];

export interface Standing {
  state: State;
  message: string;
}

/** `missing` says why a figure is. A cluster without metrics has `requestedBytes` only. */
export interface Memory {
  at: string;
  requestedBytes?: number;
  usedBytes?: number;
  missing?: string;
}

export interface ClusterRow extends Standing {
  /** `tenant/name`. */
  key: string;
  tenant: string;
  name: string;
  provider: string;
  simulated: boolean;
  version: string;
  wantedVersion: string;
  healthyMachines: number;
  wantedMachines: Record<Role, number>;
  /** Each as `key=value`. */
  labels: string[];
  claim?: { by: string; wave: number };
  memory?: Memory;
}

export interface RolloutView extends Standing {
  name: string;
  /** What its clusters have in `claim.by`. */
  claimant: string;
  target: string;
  outcome?: "finished" | "aborted";
  createdAt: string;
  currentWave?: number;
  waves: { canary: boolean; size: number; done: number; upgrading: number; failed: number }[];
  failed: { cluster: string; cause: string }[];
  skipped: { cluster: string; cause: string }[];
}

export interface Offer {
  provider: string;
  /** Newest first. */
  versions: string[];
  images: { name: string; version: string }[];
  flavors: { name: string; cores: number; memoryMiB: number }[];
  /** What a new cluster starts with. */
  replicas: Partial<Record<Role, number>>;
}

export interface TenantView {
  name: string;
  mayWrite: boolean;
  offers: Offer[];
}

export interface Rights {
  username: string;
  seesFleet: boolean;
  seesRollouts: boolean;
  tenants: TenantView[];
}

export interface FleetNews {
  /** Sent back as `since`, to get only the clusters that change after this. */
  revision: number;
  /** `clusters` is all of them, rather than those that changed. */
  whole: boolean;
  clusters: ClusterRow[];
  /** Newest first. */
  rollouts: RolloutView[];
  /** Missing until the first lists are in. */
  rights?: Rights;
  /** How many clusters are still to be asked for their memory. */
  measuring: number;
  /** Why all this may be out of date. */
  outage?: string;
}

export interface MachineView {
  name: string;
  health: "starting" | "healthy" | "unhealthy" | "dead" | "unknown" | "retiring";
  outdated: boolean;
  version: string;
  address?: string;
  zone?: string;
  /** What it waits for. */
  message?: string;
}

export interface PoolView {
  /** As `sendan scale --pool` takes it. */
  name: string;
  role: Role;
  replicas: number;
  autoscale?: { min: number; max: number };
  flavor: string;
  machines: MachineView[];
}

export interface EventView {
  id: string;
  at: string;
  warning: boolean;
  about: string;
  message: string;
}

export interface ClusterDetail {
  image?: string;
  /** The cluster that runs its control plane as pods. */
  hostedOn?: string;
  endpoints: { name: string; at: string }[];
  lastBackup?: string;
  certificatesExpire?: string;
  addons: { name: string; ready: boolean; message: string }[];
  pools: PoolView[];
  /** Newest first. */
  events: EventView[];
}

/** What the cluster itself says. */
export type Inside = { troubles: { about: string; explanation: string }[]; advice?: Advised[] } | { missing: string };

export interface NewCluster {
  tenant: string;
  name: string;
  provider: string;
  version: string;
  workerFlavor: string;
  replicas: Record<Role, number>;
}
