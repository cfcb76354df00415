// How a log collector's pod is rewritten, in CEL. It mounts all of /var/log, and writes its positions there. It gets an
// empty folder with the pods' logs in it, read-only. Docker's folder, which no node has, is empty too.
// These are not the policy's own `variables`, which fail to compile now and then beside a match condition
// (kubernetes/kubernetes#134808).

const ofNode = "object.spec.volumes.filter(volume, has(volume.hostPath))";
const namesAt = (path: string): string =>
  `${ofNode}.filter(volume, volume.hostPath.path.matches('^${path}/?$')).map(volume, volume.name)`;
const inPart = (mount: string): string => `(has(${mount}.subPath) || has(${mount}.subPathExpr))`;

/** One that is mounted in part would come out empty, so it is left to be refused. */
const allLogs = `${namesAt("/var/log")}.filter(name, !object.spec.containers.exists(one,
  one.?volumeMounts.orValue([]).exists(mount, mount.name == name && ${inPart("mount")})))`;

const folders = ["pods", "containers"];

const folderVolume = (folder: string): string =>
  `{'name': dyn('sendan-log-${folder}'), 'hostPath': dyn({'path': '/var/log/${folder}', 'type': 'DirectoryOrCreate'})}`;

const volumes = `object.spec.volumes.map(it,
    it.name in ${allLogs} + ${namesAt("/var/lib/docker/containers")} ? dyn({'name': it.name, 'emptyDir': dyn({})}) : it) +
  (${allLogs}.size() == 0 ? [] : [${folders.map(folderVolume)}])`;

const folderMounts = (folder: string): string => `container.volumeMounts.filter(it, it.name in ${allLogs}).map(it,
    {'name': dyn('sendan-log-${folder}'), 'mountPath': dyn(it.mountPath + '/${folder}'), 'readOnly': dyn(true)}
  ).filter(it, !container.volumeMounts.exists(mount, mount.mountPath == it.mountPath))`;

const mounts = `container.volumeMounts.map(it,
    !${ofNode}.exists(volume, volume.name == it.name) || ${inPart("it")} ? it :
    dyn({'name': it.name, 'mountPath': it.mountPath, 'readOnly': dyn(!(it.name in ${allLogs}))})) +
  ${folders.map(folderMounts).join(" + ")}`;

/** On one line, so that it fits any YAML. */
export const logMountsPatch = `[JSONPatch{op: 'add', path: '/spec/volumes', value: ${volumes}}] +
  object.spec.containers.filter(container, has(container.volumeMounts)).map(container, JSONPatch{
    op: 'add',
    path: '/spec/containers/' + string(object.spec.containers.map(it, it.name).indexOf(container.name)) + '/volumeMounts',
    value: ${mounts}
  })`.replace(/\s+/g, " ");
