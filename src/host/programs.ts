import { createWriteStream, existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { execa } from "execa";
import { interceptors, request } from "undici";
import { Failure, InputError, messageOf } from "../errors.js";
import { outboundDispatcher } from "../outbound/dispatcher.js";
import { hashFile, makeOnce } from "./files.js";
import { isOnPath } from "./packages.js";
import { cacheFolder } from "./paths.js";
import type { Progress } from "./steps.js";

/** This host's processor, as Debian, Go and OCI name it. */
export const architecture: string = process.arch === "x64" ? "amd64" : process.arch;

const kubernetesNames = [
  "kube-apiserver",
  "kube-controller-manager",
  "kube-scheduler",
  "kubelet",
  "kube-proxy",
  "kubectl",
  "kubeadm",
];

/** The cached folder that holds the programs of one Kubernetes release. */
export async function kubernetesPrograms(version: string, progress?: Progress): Promise<string> {
  if (!/^\d+\.\d+\.\d+$/.test(version)) {
    throw new InputError(`"${version}" is not a Kubernetes version. Write three numbers, such as 1.34.3.`);
  }
  const specs = ["server", "node", "client"].map((part) => `kubernetes-${part}==${version}`);
  const download = (draft: string) => downloadKubernetes(version, kubernetesNames, draft);
  return cachedPrograms(`kubernetes-${version}`, specs, download, () => progress?.(`Fetching Kubernetes ${version}`));
}

/** The cached folder that holds `coredns`. */
export function corednsPrograms(version: string, progress?: Progress): Promise<string> {
  const site = process.env.SENDAN_COREDNS_DOWNLOADS || "https://github.com/coredns/coredns/releases/download";
  const url = `${site}/v${version}/coredns_${version}_linux_${architecture}.tgz`;
  const download = (draft: string) => downloadFromArchive(url, "coredns", draft);
  const announce = () => progress?.(`Fetching CoreDNS ${version}`);
  return cachedPrograms(`coredns-${version}`, [`coredns==${version}`], download, announce);
}

export const helmVersion = "3.19.0";

/** The path of `helm`, in the cache. */
export async function helmProgram(version: string = helmVersion): Promise<string> {
  const site = process.env.SENDAN_HELM_DOWNLOADS || "https://get.helm.sh";
  const url = `${site}/helm-v${version}-linux-${architecture}.tar.gz`;
  const download = (draft: string) => downloadFromArchive(url, `linux-${architecture}/helm`, draft);
  return join(await cachedPrograms(`helm-${version}`, [`kubernetes-helm==${version}`], download), "helm");
}

/** The path of `kubectl`, in the cache, without the rest of its release. */
export async function kubectlProgram(version: string): Promise<string> {
  const download = (draft: string) => downloadKubernetes(version, ["kubectl"], draft);
  return join(await cachedPrograms(`kubectl-${version}`, [`kubernetes-client==${version}`], download), "kubectl");
}

/** The path of `helm` or `kubectl`, if it has been fetched before. */
export function cachedProgram(name: string, version: string): string | undefined {
  return [name, "kubernetes"]
    .map((release) => join(cacheFolder(), "programs", `${release}-${version}`, "bin", name))
    .find(existsSync);
}

/** The cached `bin` folder of a conda-forge package. For the peers that tests and benchmarks run. */
export function condaPackage(name: string, version?: string): Promise<string> {
  return cachedPrograms(version ? `${name}-${version}` : name, [version ? `${name}=${version}` : name], () => {
    throw new Failure(`cannot fetch ${name} from conda-forge: micromamba is not on PATH. Install it, then try again.`);
  });
}

type Download = (draft: string) => Promise<void>;

/** A cached `bin` folder. It is filled from conda-forge if the host has micromamba, and by `download` if not. */
async function cachedPrograms(name: string, specs: string[], download: Download, announce = () => {}): Promise<string> {
  const folder = join(cacheFolder(), "programs", name);
  await makeOnce(folder, (draft) => {
    announce();
    return isOnPath("micromamba") ? installFromConda(specs, draft, folder) : download(draft);
  });
  return join(folder, "bin");
}

async function installFromConda(specs: string[], draft: string, folder: string): Promise<void> {
  // micromamba refuses a folder that it did not make.
  await rm(draft, { recursive: true });
  const where = ["--prefix", draft, "--relocate-prefix", folder];
  const from = ["--override-channels", "--channel", "conda-forge"];
  const result = await execa("micromamba", ["create", "--yes", "--quiet", ...where, ...from, ...specs], {
    reject: false,
  });
  if (result.failed) {
    throw new Failure(`cannot fetch ${specs.join(", ")} from conda-forge: micromamba said:\n${result.stderr}`);
  }
}

async function downloadKubernetes(version: string, names: string[], draft: string): Promise<void> {
  const site = process.env.SENDAN_KUBERNETES_DOWNLOADS || "https://dl.k8s.io/release";
  await mkdir(join(draft, "bin"));
  for (const name of names) {
    await downloadChecked(`${site}/v${version}/bin/linux/${architecture}/${name}`, join(draft, "bin", name));
  }
}

async function downloadFromArchive(url: string, member: string, draft: string): Promise<void> {
  const [archive, bin] = [join(draft, "archive.tgz"), join(draft, "bin")];
  await downloadChecked(url, archive);
  await mkdir(bin);
  const strip = `--strip-components=${member.split("/").length - 1}`;
  await execa("tar", ["--extract", "--no-same-owner", strip, "--file", archive, "--directory", bin, member]);
  await rm(archive);
}

/** Each project publishes a file's SHA-256 beside it, alone or as the first word of a line. */
async function downloadChecked(url: string, path: string): Promise<void> {
  const dispatcher = outboundDispatcher().compose(interceptors.redirect({ maxRedirections: 5 }));
  const get = async (address: string) => {
    const { statusCode, body } = await request(address, { dispatcher, headersTimeout: 60_000, bodyTimeout: 60_000 });
    if (statusCode === 200) return body;
    await body.dump();
    throw new Error(`${address} answered ${statusCode}`);
  };
  try {
    const [published] = (await (await get(`${url}.sha256`)).text()).trim().split(/\s/);
    await pipeline(await get(url), createWriteStream(path, { mode: 0o755 }));
    if ((await hashFile(path)) !== published) throw new Error("it does not match its published checksum");
  } catch (error) {
    throw new Failure(
      `cannot download ${url}: ${messageOf(error)}. Check the version and the network, then try again.`,
    );
  } finally {
    await dispatcher.close();
  }
}
