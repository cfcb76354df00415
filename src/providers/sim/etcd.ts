import type { EtcdState } from "../../workload-cluster/workload-cluster.js";
import { CloudError } from "../drivers.js";
import type { Scene } from "./scene.js";
import { type Content, type Database, type DatabaseMember, emptyContent, isUp, type SimServer } from "./state.js";

/** Starts the members whose servers are up, and holds elections. Data goes with the last disk that holds it. */
export function advanceEtcd(scene: Scene): void {
  const { cluster, moment } = scene;
  for (const server of scene.servers) {
    if (!isBlank(server) || !server.etcdPermitted) continue;
    if (server.tags.founder && !server.tags.restore) foundDatabase(scene, server, emptyContent());
    const members = cluster.databases.flatMap(({ leader, members }) => (leader ? members : []));
    const place = members.find(({ address, serverId }) => address === server.address && !serverId);
    if (place && !server.tags.founder) startMember(place, server);
  }
  cluster.databases = cluster.databases.filter(({ members }) =>
    members.some(({ address, serverId }) => serverId && scene.serverAt(address)?.id === serverId),
  );

  for (const database of cluster.databases) {
    if (database.log) database.log.isCurrent = false;
    for (const member of database.members) {
      member.connectedSince = scene.runs(member) ? (member.connectedSince ?? moment.now) : undefined;
    }
    elect(scene, database);
  }
}

export function isBlank(server: SimServer): boolean {
  return server.tags.role === "etcd" && isUp(server) && !server.etcdStarted;
}

export function startMember(member: DatabaseMember, server: SimServer): void {
  member.serverId = server.id;
  server.etcdStarted = true;
  server.etcdPermitted = undefined;
}

export function foundDatabase(scene: Scene, server: SimServer, content: Content): Database {
  const member = { id: scene.newId("member"), address: server.address, learner: false, freeBytes: 0 };
  startMember(member, server);
  const { restore } = server.tags;
  const database = { restore, members: [member], historyBytes: 0, full: false, content };
  scene.cluster.databases.push(database);
  return database;
}

function elect(scene: Scene, database: Database): void {
  const { moment } = scene;
  const candidates = scene.hasQuorum(database) ? voters(database).filter((member) => scene.runs(member)) : [];
  if (candidates.some(({ id }) => id === database.leader)) return;
  database.leader = undefined;
  database.electingSince = candidates.length > 0 ? (database.electingSince ?? moment.now) : undefined;
  if (database.electingSince === undefined || !moment.passed("election", database.electingSince)) return;
  database.leader = candidates[0]?.id;
  database.electingSince = undefined;
}

function voters({ members }: Database): DatabaseMember[] {
  return members.filter(({ learner }) => !learner);
}

function isSettled({ moment }: Scene, { connectedSince }: DatabaseMember): boolean {
  return connectedSince !== undefined && moment.passed("etcdSettle", connectedSince);
}

function refusal(cause: string): CloudError {
  return new CloudError("unavailable", `etcd: ${cause}`);
}

export function ledVia(scene: Scene, via: string): Database {
  const database = scene.databaseAt(via);
  if (!database) throw refusal(`${via} does not answer`);
  if (!database.leader) throw refusal("no leader");
  return database;
}

function memberAt(scene: Scene, address: string): DatabaseMember {
  const member = scene.databaseAt(address)?.members.find((candidate) => candidate.address === address);
  if (!member) throw refusal(`${address} does not answer`);
  return member;
}

/** What `EtcdApi` asks, under etcd's own rules for changing its members. */
export const etcdCalls = {
  etcdState(scene: Scene, addresses: string[]): EtcdState {
    const answering = addresses.filter((address) => scene.databaseAt(address));
    const database = answering.map((address) => scene.databaseAt(address)).find((candidate) => candidate?.leader);
    const members = database?.members.map((member) => {
      const { id, address, learner, freeBytes } = member;
      const healthy = answering.includes(address) && scene.runs(member);
      const bytesInUse = healthy ? database.content.bytes + database.historyBytes : 0;
      const bytes = healthy ? bytesInUse + freeBytes : 0;
      return {
        id,
        address,
        learner,
        healthy,
        leader: id === database.leader,
        unstarted: !member.serverId,
        bytes,
        bytesInUse,
      };
    });
    return { members: members ?? [], answering, full: database?.full ?? false, corrupt: database?.corrupt ?? false };
  },

  addMember(scene: Scene, via: string, address: string, learner: boolean): boolean {
    const database = ledVia(scene, via);
    if (database.members.some((member) => member.address === address)) throw refusal("Peer URLs already exists");
    if (!voters(database).every((member) => isSettled(scene, member))) return false;
    if (learner && database.members.some((member) => member.learner)) return false;
    database.members.push({ id: scene.newId("member"), address, learner, freeBytes: 0 });
    return true;
  },

  permitStart(scene: Scene, address: string): boolean {
    const server = scene.serverAt(address);
    if (!server || !isBlank(server) || server.etcdPermitted) return false;
    server.etcdPermitted = true;
    return true;
  },

  promote(scene: Scene, via: string, id: string): boolean {
    const member = ledVia(scene, via).members.find((candidate) => candidate.id === id);
    if (!member) throw refusal("member not found");
    if (!member.learner) throw refusal("can only promote a learner member");
    if (isSettled(scene, member)) member.learner = false;
    return !member.learner;
  },

  moveLeader(scene: Scene, via: string, id: string): void {
    const database = ledVia(scene, via);
    if (database.members.find(({ address }) => address === via)?.id !== database.leader) throw refusal("not leader");
    if (!voters(database).some((member) => member.id === id && scene.runs(member))) throw refusal("bad transferee");
    database.leader = id;
  },

  removeMember(scene: Scene, via: string, id: string): boolean {
    const database = ledVia(scene, via);
    const member = database.members.find((candidate) => candidate.id === id);
    if (!member) throw refusal("member not found");
    if (!member.learner && scene.runs(member)) {
      const others = voters(database).filter((other) => other !== member);
      if (others.filter((other) => isSettled(scene, other)).length <= others.length / 2) return false;
    }
    database.members = database.members.filter((other) => other !== member);
    return true;
  },

  compact(scene: Scene, via: string): void {
    const database = ledVia(scene, via);
    for (const member of database.members) member.freeBytes += database.historyBytes;
    database.historyBytes = 0;
  },

  defragment(scene: Scene, address: string): void {
    memberAt(scene, address).freeBytes = 0;
  },

  checksum(scene: Scene, address: string): string {
    const { damaged, id } = memberAt(scene, address);
    return damaged ? id : "sound";
  },

  disarm(scene: Scene, via: string, alarm: "NOSPACE" | "CORRUPT"): void {
    ledVia(scene, via)[alarm === "NOSPACE" ? "full" : "corrupt"] = false;
  },
};
