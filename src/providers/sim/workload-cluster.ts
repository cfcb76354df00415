import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { Failure } from "../../errors.js";
import type { MemberApi } from "../../workload-cluster/members.js";
import { nothingScheduled } from "../../workload-cluster/scheduling.js";
import type {
  AddonApi,
  ConnectCluster,
  EtcdApi,
  NodeApi,
  WorkloadCluster,
} from "../../workload-cluster/workload-cluster.js";
import type { Entry, View } from "./feed.js";
import type { Arguments, Calls, Inside } from "./inside.js";
import { Mirror } from "./mirror.js";
import { servicesOf } from "./services.js";

type Call = <Name extends keyof Calls>(name: Name, ...args: Arguments<Name>) => Promise<ReturnType<Calls[Name]>>;

/** Connections to the clusters of one simulated world. They share one feed. */
export function simulatedClusters(inside: Inside): ConnectCluster {
  const mirror = new Mirror(inside);
  return ({ clusterId, apiAddress }, changed): WorkloadCluster => {
    const reader = { cluster: clusterId, changed };
    const view = (): View | undefined => mirror.view(clusterId);
    const call: Call = async (name, ...args) => {
      const { result, position } = await inside.call(clusterId, name, args);
      if (position) await mirror.catchUp(position);
      return result as never;
    };
    return {
      opened: mirror.open(reader),
      unreachable() {
        const api = view()?.get("api");
        if (api?.of === "reachability" && api.address === apiAddress) return undefined;
        return mirror.error ?? `no API server with a working etcd is behind ${apiAddress}`;
      },
      nodes: nodesOf(call, view),
      services: servicesOf((service, event) => call("reportService", service, event), view),
      etcd: etcdOf(call),
      addons: addonsOf(call, view),
      hosting: { ...addonsOf(call, view), installed: runsNoPods },
      dial: runsNoPods,
      members: membersOf(call),
      // Simulated pods request nothing and never wait, so there is nothing to scale by.
      scheduling: { view: async () => nothingScheduled, forget() {} },
      deprecatedApis: () => call("deprecatedApis"),
      issueAdminToken: () => call("issueToken", "admin"),
      close: () => mirror.close(reader),
    };
  };
}

async function runsNoPods(): Promise<never> {
  throw new Failure("a simulated cluster runs no pods, so it can host no control plane");
}

function nodesOf(call: Call, view: () => View | undefined): NodeApi {
  const entryOf = (name: string): (Entry & { of: "node" }) | undefined => {
    const entry = view()?.get(`node/${name}`);
    return entry?.of === "node" ? entry : undefined;
  };
  return {
    get: (name) => entryOf(name)?.node,
    list: () => [...(view()?.values() ?? [])].flatMap((entry) => (entry.of === "node" && entry.node) || []),
    fetch: (name) => call("fetchNode", name),
    joinState({ name }) {
      const { tokenValid = false, awaitsCertificate = false } = entryOf(name) ?? {};
      return { tokenValid, awaitsCertificate };
    },
    allowJoin: (joiner, expiresAt) => call("allowJoin", joiner, expiresAt),
    signCertificates: (joiner) => call("signCertificates", joiner),
    revokeJoin: (joiner) => call("revokeJoin", joiner),
    admit: (name, labels) => call("admit", name, labels),
    answers: (name) => call("answers", name),
    cordon: (name) => call("cordon", name),
    pods: (name) => call("pods", name),
    async evict({ name }) {
      const budget = await call("evict", name);
      return budget ? { budgets: [budget] } : undefined;
    },
    stopPod: ({ name }) => call("stopPod", name),
    stopDaemons: (name) => call("stopDaemons", name),
    remove: (name) => call("removeNode", name),
  };
}

function etcdOf(call: Call): EtcdApi {
  return {
    state: (addresses) => call("etcdState", addresses).catch(() => ({ members: [], answering: [], full: false })),
    addLearner: (via, address) => call("addLearner", via, address),
    addVoter: runsNoPods,
    permitStart: (address) => call("permitStart", address),
    promote: (via, { id }) => call("promote", via, id),
    moveLeader: (leader, to) => call("moveLeader", leader.address, to.id),
    remove: (via, { id }) => call("removeMember", via, id),
    compact: (via) => call("compact", via),
    defragment: ({ address }) => call("defragment", address),
    checksum: ({ address }) => call("checksum", address),
    disarm: (via, alarm) => call("disarm", via, alarm),
    snapshot: async (via, write) => write(Readable.from([Buffer.from(await call("snapshot", via))])),
    sendSnapshot: async (address, open) =>
      (await call("awaitsSnapshot", address)) && call("restore", address, await text(await open())),
    // No token opens a simulated cluster.
    keepRevoked: async () => {},
  };
}

/** A simulated cluster has no API that a token could open, so there is nothing in it to guard, grant or revoke. */
function membersOf(call: Call): MemberApi {
  return {
    inventory: async () => ({
      namespaces: [],
      definitions: [],
      aggregatedApis: [],
      accounts: [],
      grants: [],
      allAccounts: [],
      tokenSecrets: [],
    }),
    isGuarded: async () => true,
    issueToken: ({ name }) => call("issueToken", name),
    grant: (grant) => call("applyAddon", grant),
    remove: (object) => call("removeAddon", object),
  };
}

function addonsOf(call: Call, view: () => View | undefined): AddonApi {
  return {
    async installed(kinds) {
      const objects = [...(view()?.values() ?? [])].flatMap((entry) => (entry.of === "addons" ? entry.object : []));
      return objects.filter((object) =>
        kinds.some(({ apiVersion, kind }) => object.apiVersion === apiVersion && object.kind === kind),
      );
    },
    wouldChange: (object) => call("wouldChange", object),
    apply: (object) => call("applyAddon", object),
    remove: (object) => call("removeAddon", object),
  };
}
