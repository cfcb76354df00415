// Bare machines of the local cloud, as an administrator would have them before running kubeadm.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { execa } from "execa";
import { cloudConfig } from "../../dist/bootstrap/cloud-config.js";
import { kubernetesPrograms } from "../../dist/host/programs.js";
import { corednsImage, kubeProxyImage, pauseImage } from "../../dist/images/addons.js";
import { controlPlaneLayers } from "../../dist/images/control-plane.js";
import { newestPackagesDate } from "../../dist/images/debian.js";
import { cachedArchive, containerImage } from "../../dist/images/oci.js";
import { machineConsoleCommand } from "../../dist/manager/embedded/console.js";
import { cloudFolder } from "../../dist/manager/embedded/index.js";
import { connectCloud } from "../../dist/providers/remote/client.js";
import { readEndpoint } from "../../dist/providers/remote/endpoint.js";
import { waitFor } from "../../dist/time.js";

export const imageRepository = "images.sendan.test/kubeadm";

/** What kubeadm's packages install. */
const kubeletUnit = `[Unit]
Wants=network-online.target containerd.service
After=network-online.target containerd.service
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=kubelet --config=/var/lib/kubelet/config.yaml --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
`;

/** kubeadm, and an archive of the images under the names that it asks for. */
export async function kubeadmFiles(version) {
  const build = { packagesDate: await newestPackagesDate(), progress: () => {} };
  const kubeadm = join(await kubernetesPrograms(version), "kubeadm");
  const list = ["config", "images", "list", "--kubernetes-version", version, "--image-repository", imageRepository];
  const own = {
    pause: await pauseImage(build),
    coredns: await corednsImage(build),
    "kube-proxy": await kubeProxyImage(version, build),
  };
  const controlPlane = await controlPlaneLayers(version, build);
  const images = (await execa(kubeadm, list, { lines: true })).stdout.map((reference) => {
    const [, name] = /([\w-]+):[^:]+$/.exec(reference);
    return containerImage(reference, own[name]?.layers ?? controlPlane, { Entrypoint: [name] });
  });
  return { kubeadm, images: await cachedArchive("kubeadm", images) };
}

/** Boots a machine for each name, of its flavor, and hands them to `use`. They are deleted afterwards. */
export async function withMachines(version, flavors, use) {
  const { compute, securityGroups } = connectCloud(readEndpoint(cloudFolder()));
  const tags = { benchmark: randomUUID() };
  const group = await securityGroups.create({ name: "kubeadm", tags });
  const boot = async ([name, flavor]) => {
    const { id: portId, address } = await compute.createPort({ name, tags, network: "back", groups: [group.id] });
    const userData = cloudConfig([{ files: { "/etc/systemd/system/kubelet.service": kubeletUnit } }]);
    const { id } = await compute.createServer({ name, tags, portId, flavor, image: `kubernetes-${version}`, userData });
    const run = async (argv, options) => {
      const [program, ...args] = machineConsoleCommand(id, argv);
      return (await execa(program, args, options)).stdout;
    };
    const write = (path, source) => run(["install", "-D", "/dev/stdin", path], source);
    await waitFor(`${name} to boot`, () => run(["systemctl", "is-active", "containerd", "network-online.target"]), {
      intervalMs: 200,
    });
    return [name, { address, run, write }];
  };
  try {
    const inside = ["tcp", "udp", "icmp"].map((protocol) => ({ from: { group: group.id }, protocol }));
    await securityGroups.setRules(group.id, inside);
    return await use(Object.fromEntries(await Promise.all(Object.entries(flavors).map(boot))));
  } finally {
    for (const { id } of await compute.listServers(tags)) await compute.deleteServer(id);
    for (const { id } of await compute.listPorts(tags)) await compute.deletePort(id);
    await securityGroups.delete(group.id);
  }
}
