// kubeadm makes what examples/cluster.yaml asks for, in its documented way for an external etcd.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "yaml";
import { packageRoot } from "../../dist/host/paths.js";
import { listMachineImages } from "../../dist/images/catalog.js";
import { imageRepository, kubeadmFiles, withMachines } from "./machines.js";

const podSubnet = "10.244.0.0/16";
const token = "abcdef.0123456789abcdef";
const pki = "/etc/kubernetes/pki";
const etcdClient = {
  caFile: `${pki}/etcd/ca.crt`,
  certFile: `${pki}/apiserver-etcd-client.crt`,
  keyFile: `${pki}/apiserver-etcd-client.key`,
};

const kubeadm = (kind, fields) => ({ apiVersion: "kubeadm.k8s.io/v1beta4", kind, ...fields });
const kubelet = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  cgroupDriver: "systemd",
  failSwapOn: false,
};
// These machines share the host's kernel, whose settings must be left alone.
const proxy = {
  apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
  kind: "KubeProxyConfiguration",
  conntrack: { maxPerCore: 0 },
  oomScoreAdj: 0,
};
const nodeRegistration = { ignorePreflightErrors: ["all"] };
const documents = (...objects) => ({ input: objects.map((object) => JSON.stringify(object)).join("\n---\n") });

/** Seconds from asking for the machines to Ready Nodes, and to DNS, less what copying kubeadm and its images takes. */
export async function timeKubeadm({ version, etcd, controlPlane, ingress, workers }) {
  const files = await kubeadmFiles(version);
  const flavors = {
    etcd: etcd.flavor,
    master: controlPlane.flavor,
    ingress: ingress.flavor,
    worker: workers[0].flavor,
  };
  const began = performance.now();
  return withMachines(version, flavors, async (machines) => {
    const booted = performance.now();
    for (const { run, write } of Object.values(machines)) {
      await write("/usr/local/bin/kubeadm", { inputFile: files.kubeadm });
      await run(["ctr", "--namespace=k8s.io", "images", "import", "-"], { inputFile: files.images });
    }
    await machines.etcd.run(["sync"]);
    const staged = performance.now();
    const elapsed = () => (booted - began + performance.now() - staged) / 1000;
    const kubectl = await makeCluster(version, machines);
    const nodes = elapsed();
    await kubectl(["rollout", "status", "deployment/coredns", "--namespace=kube-system", "--timeout=5m"]);
    return { nodes, whole: elapsed() };
  });
}

async function makeCluster(version, { etcd, master, ingress, worker }) {
  const common = { kubernetesVersion: version, imageRepository };
  const init = ({ address }, more) =>
    kubeadm("InitConfiguration", { nodeRegistration, localAPIEndpoint: { advertiseAddress: address }, ...more });
  await startEtcd(etcd, documents(init(etcd), kubeadm("ClusterConfiguration", common)));
  for (const path of Object.values(etcdClient)) await master.write(path, { input: await etcd.run(["cat", path]) });

  const external = { endpoints: [`https://${etcd.address}:2379`], ...etcdClient };
  const cluster = kubeadm("ClusterConfiguration", { ...common, etcd: { external }, networking: { podSubnet } });
  await master.write(
    "/kubeadm.yaml",
    documents(init(master, { bootstrapTokens: [{ token }] }), cluster, kubelet, proxy),
  );
  await master.run(["kubeadm", "init", "--config=/kubeadm.yaml", "--skip-phases=addon/coredns"]);

  const kubectl = (args, options) =>
    master.run(["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", ...args], options);
  const bootstrapToken = { token, apiServerEndpoint: `${master.address}:6443`, unsafeSkipCAVerification: true };
  const joinCluster = async ({ run, write }) => {
    await write(
      "/kubeadm.yaml",
      documents(kubeadm("JoinConfiguration", { nodeRegistration, discovery: { bootstrapToken } })),
    );
    await run(["kubeadm", "join", "--config=/kubeadm.yaml"]);
  };
  const network = kubectl(["apply", "--filename=-"], { input: await overlay(version, master.address) });
  await Promise.all([network, addDns(master, kubectl), joinCluster(ingress), joinCluster(worker)]);
  await kubectl(["wait", "node/master", "node/ingress", "node/worker", "--for=condition=Ready", "--timeout=5m"]);
  return kubectl;
}

/** kubeadm's own manifest, less two settings that are newer than the CoreDNS at hand. */
async function addDns({ run }, kubectl) {
  const manifest = await run([
    "kubeadm",
    "init",
    "phase",
    "addon",
    "coredns",
    "--config=/kubeadm.yaml",
    "--print-manifest",
  ]);
  await kubectl(["apply", "--filename=-"], { input: manifest.replace(/cache 30 \{[^}]*\}/, "cache 30") });
}

/** A kubelet with no API server runs it as a static pod. Nothing waits for it here: `kubeadm init` checks that it answers. */
async function startEtcd({ run, write }, configuration) {
  await write("/kubeadm.yaml", configuration);
  const phases = [
    ...["etcd-ca", "etcd-server", "etcd-peer", "etcd-healthcheck-client", "apiserver-etcd-client"].map((name) => [
      "certs",
      name,
    ]),
    ["etcd", "local"],
  ];
  for (const phase of phases) await run(["kubeadm", "init", "phase", ...phase, "--config=/kubeadm.yaml"]);
  const alone = {
    staticPodPath: "/etc/kubernetes/manifests",
    address: "127.0.0.1",
    authentication: { anonymous: { enabled: false }, webhook: { enabled: false } },
    authorization: { mode: "AlwaysAllow" },
  };
  await write("/standalone.yaml", documents({ ...kubelet, ...alone }));
  await run(["systemd-run", "--unit=standalone-kubelet", "kubelet", "--config=/standalone.yaml"]);
}

/** kubeadm brings no pod network, so it gets Sendan's. */
async function overlay(version, apiAddress) {
  const { spec } = parse(await readFile(join(packageRoot, "addons/overlay.yaml"), "utf8"));
  const { containerImages } = (await listMachineImages()).find((image) => image.version === version);
  const values = {
    "values.image": containerImages.overlay,
    "cluster.podRange": podSubnet,
    "cluster.apiAddress": apiAddress,
  };
  return spec.manifests.replace(/\{\{ (\S+) \}\}/g, (_, name) => values[name]);
}
