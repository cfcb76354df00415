import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, readFile, rm, stat, symlink, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { InputError } from "../errors.js";
import {
  architecture,
  condaPackage,
  corednsPrograms,
  helmProgram,
  kubectlProgram,
  kubernetesPrograms,
} from "./programs.js";

const names = ["apiserver", "controller-manager", "proxy", "scheduler"].map((name) => `kube-${name}`);
names.push("kubeadm", "kubectl", "kubelet");
const release = `/v1.34.3/bin/linux/${architecture}`;
const sha256 = (data) => createHash("sha256").update(data).digest("hex");

let folder: string;
const published = new Map();
// Like both real sites, it redirects to where the files are.
const site = createServer(({ url }, response) => {
  if (!url.startsWith("/store")) return response.writeHead(302, { location: `/store${url}` }).end();
  const file = published.get(url.slice("/store".length));
  response.writeHead(file ? 200 : 404).end(file);
});

beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "sendan-programs-"));
  await once(site.listen(0, "127.0.0.1"), "listening");
  for (const name of names) published.set(`${release}/${name}`, name).set(`${release}/${name}.sha256`, sha256(name));
  // A host without micromamba.
  await mkdir(join(folder, "path"));
  for (const tool of ["flock", "rm", "sync", "tar", "gzip"]) {
    await symlink((await execa("which", [tool])).stdout, join(folder, "path", tool));
  }
  const url = `http://127.0.0.1:${site.address().port}`;
  vi.stubEnv("PATH", join(folder, "path")).stubEnv("SENDAN_CACHE", folder).stubEnv("no_proxy", "*");
  vi.stubEnv("SENDAN_KUBERNETES_DOWNLOADS", url).stubEnv("SENDAN_COREDNS_DOWNLOADS", url);
  vi.stubEnv("SENDAN_HELM_DOWNLOADS", url);
});

afterEach(async () => {
  vi.unstubAllEnvs();
  await once(site.close(), "close");
  await rm(folder, { recursive: true });
});

test("downloads a release's programs once, ready to run", async () => {
  const bin = await kubernetesPrograms("1.34.3");
  expect((await readdir(bin)).sort()).toEqual(names);
  expect(await readFile(join(bin, "kubelet"), "utf8")).toBe("kubelet");
  expect((await stat(join(bin, "kubelet"))).mode & 0o100).toBe(0o100);
  published.clear();
  expect(await kubernetesPrograms("1.34.3")).toBe(bin);
});

test("downloads kubectl alone, and helm from the folder in its archive", async () => {
  const platform = `linux-${architecture}`;
  await mkdir(join(folder, platform));
  await writeFile(join(folder, platform, "helm"), "helm");
  await execa("tar", ["-czf", "helm.tgz", platform], { cwd: folder });
  const [name, archive] = [`/helm-v3.1.0-${platform}.tar.gz`, await readFile(join(folder, "helm.tgz"))];
  published.set(name, archive).set(`${name}.sha256`, sha256(archive));
  expect(await readFile(await helmProgram("3.1.0"), "utf8")).toBe("helm");
  expect(await readdir(join(await kubectlProgram("1.34.3"), ".."))).toEqual(["kubectl"]);
});

test("refuses a program that does not match its checksum, and caches nothing", async () => {
  published.set(`${release}/kubelet`, "altered");
  await expect(kubernetesPrograms("1.34.3")).rejects.toThrow(/kubelet: it does not match its published checksum/);
  published.set(`${release}/kubelet`, "kubelet");
  expect(await readFile(join(await kubernetesPrograms("1.34.3"), "kubelet"), "utf8")).toBe("kubelet");
});

test("names a release that does not exist", async () => {
  await expect(kubernetesPrograms("1.34.99")).rejects.toThrow(/v1\.34\.99.* answered 404/);
});

test("refuses a version that is not three numbers", async () => {
  await expect(kubernetesPrograms("../1.34")).rejects.toThrow(InputError);
});

test("unpacks CoreDNS from its release archive", async () => {
  await writeFile(join(folder, "coredns"), "the program");
  const { stdout: archive } = await execa("tar", ["-cz", "-C", folder, "coredns"], { encoding: "buffer" });
  const name = `coredns_1.8.4_linux_${architecture}.tgz`;
  published.set(`/v1.8.4/${name}`, archive).set(`/v1.8.4/${name}.sha256`, `${sha256(archive)}  ${name}\n`);
  expect(await readFile(join(await corednsPrograms("1.8.4"), "coredns"), "utf8")).toBe("the program");
});

test("says that a conda-forge package needs micromamba", async () => {
  await expect(condaPackage("k6")).rejects.toThrow("micromamba is not on PATH");
});
