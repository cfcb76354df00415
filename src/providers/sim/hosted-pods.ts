// What runs in the pods of a hosted control plane. An etcd pod's volume stands in for a server, so etcd's rules apply.
import { advanceEtcd, startMember } from "./etcd.js";
import { advanceWorkloads } from "./hosting.js";
import type { Scene } from "./scene.js";
import {
  type Content,
  type Database,
  emptyContent,
  type HostedPlane,
  type HostedPod,
  isUp,
  type Volume,
} from "./state.js";

export function advancePlane(scene: Scene, plane: HostedPlane): void {
  const { moment } = scene;
  if (scene.host?.served) advanceWorkloads(scene, plane);
  const running = plane.pods.filter(
    ({ createdAt, terminatingSince, crashedUntil = 0 }) =>
      !terminatingSince && moment.passed("podStart", createdAt) && moment.reached(crashedUntil),
  );
  for (const volume of plane.volumes) volume.state = "stopped";
  for (const pod of running) if (pod.workload.startsWith("etcd")) seed(scene, pod, mount(scene, plane, pod));
  advanceEtcd(scene);

  for (const pod of plane.pods) {
    // An API server needs etcd only to start.
    const isApi = pod.workload.startsWith("api");
    const passes = isApi ? pod.ready || scene.databaseBehind(pod) : scene.databaseAt(pod.name)?.leader;
    const ready = running.includes(pod) && Boolean(passes);
    if (ready === pod.ready) continue;
    Object.assign(pod, { ready, readySince: moment.now });
    // Its workload's controller hears of it in a moment.
    moment.reached(moment.now + 1);
  }
}

function mount({ newId, moment }: Scene, { volumes }: HostedPlane, { name, workload }: HostedPod): Volume {
  const known = volumes.find(({ address }) => address === name);
  if (known) return Object.assign(known, { state: "running" });
  const volume: Volume = {
    ...{ id: newId("volume"), name: `data-${name}`, address: name, tags: { workload }, state: "running" },
    ...{ portId: "", flavor: "", image: "", since: moment.now },
  };
  volumes.push(volume);
  return volume;
}

/** As the pod's first container: an empty volume founds etcd if it may, or joins once etcd expects it. */
function seed(scene: Scene, pod: HostedPod, volume: Volume): void {
  if (volume.etcdStarted) return;
  const database = pod.mayFound ? found(scene, volume, emptyContent()) : scene.databaseBehind(pod);
  const place = database?.members.find(({ address, serverId }) => address === pod.name && !serverId);
  if (place) startMember(place, volume);
}

/** The members of a StatefulSet know each other from the start. The first to run brings the data. */
function found({ cluster, plane, newId }: Scene, { tags: { workload } }: Volume, content: Content, restored?: true) {
  const known = cluster.databases.find((database) => database.workload === workload);
  if (known) return known;
  const set = Object.values(plane?.objects ?? {}).find(
    ({ spec, metadata }) => spec?.template && metadata.name === workload,
  );
  const members = Array.from({ length: set?.spec?.replicas ?? 1 }, (_, ordinal) => ({
    ...{ id: newId("member"), address: `${workload}-${ordinal}`, learner: false, freeBytes: 0 },
  }));
  const database: Database = {
    workload,
    members,
    historyBytes: 0,
    full: false,
    content,
    honoursRevokedTokens: restored,
  };
  cluster.databases.push(database);
  return database;
}

export function podAwaitsSnapshot({ plane }: Scene, name: string): Volume | undefined {
  const volume = plane?.volumes.find(({ address }) => address === name);
  const mayFound = plane?.pods.some((pod) => pod.name === name && pod.mayFound);
  return isUp(volume) && !volume.etcdStarted && !mayFound ? volume : undefined;
}

export function restoreVolume(scene: Scene, volume: Volume, content: Content): void {
  const place = found(scene, volume, content, true).members.find(({ address }) => address === volume.address);
  if (place) startMember(place, volume);
}
