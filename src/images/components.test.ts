import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sha256, useReleaseSite } from "../../test/support/release-site.js";
import { architecture } from "../host/programs.js";
import { componentLayer, componentLayers, willDo } from "./components.js";
import { readControl } from "./debian-testing.js";

const site = useReleaseSite();
const build = { packagesDate: "2027-01-01T00:00:00.000Z", progress: () => {} };

async function publishEtcd(version: string) {
  const release = `etcd-v${version}-linux-${architecture}`;
  const archive = await site.archiveOf(...["etcd", "etcdctl", "etcdutl", "README.md"].map((it) => `${release}/${it}`));
  const sums = `${sha256("other")}  etcd-v${version}-darwin-amd64.zip\n${sha256(archive)}  ${release}.tar.gz\n`;
  site.published.set(`/v${version}/${release}.tar.gz`, archive).set(`/v${version}/SHA256SUMS`, sums);
}

test("lays each project's release where Debian's programs are, from a mirror with upstream's layout", async () => {
  await publishEtcd("3.5.33");
  const name = `containerd-2.3.4-linux-${architecture}.tar.gz`;
  const archive = await site.archiveOf("bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr");
  site.published.set(`/v2.3.4/${name}`, archive).set(`/v2.3.4/${name}.sha256sum`, `${sha256(archive)}  ${name}\n`);
  const signed = `-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n${sha256("runc")}  runc.${architecture}\n`;
  site.published.set(`/v1.4.1/runc.${architecture}`, "runc").set("/v1.4.1/runc.sha256sum", signed);

  const chosen = { etcd: "3.5.33", containerd: "2.3.4", runc: "1.4.1" };
  const { layers, versions } = await componentLayers(chosen, build);
  expect(versions).toEqual(chosen);
  const [etcd, containerd, runc] = layers;
  expect(await readdir(etcd)).toEqual(["usr"]);
  expect((await readdir(join(etcd, "usr/bin"))).sort()).toEqual(["etcd", "etcdctl", "etcdutl"]);
  expect(await readFile(join(containerd, "usr/bin/ctr"), "utf8")).toBe("bin/ctr");
  expect((await stat(join(runc, "usr/sbin/runc"))).mode & 0o777).toBe(0o755);
});

test("takes the default from the mirror too, and no layer for Debian's stable release", async () => {
  await publishEtcd("3.5.30");
  const { layers, versions } = await componentLayers({ containerd: "stable", runc: "stable" }, build);
  expect([layers.length, versions]).toEqual([1, { etcd: "3.5.30", containerd: "stable", runc: "stable" }]);
});

test("refuses an archive that the list of checksums does not name", async () => {
  await publishEtcd("3.5.33");
  site.published.set("/v3.5.33/SHA256SUMS", `${sha256("other")}  etcd-v3.5.33-darwin-amd64.zip\n`);
  await expect(componentLayer("etcd", "3.5.33", build)).rejects.toThrow(/no checksum for it.*SENDAN_ETCD_DOWNLOADS/);
});

test.each([
  ["etcd", undefined, "3.5.30-2", 34, true],
  ["etcd", undefined, "3.5.101-1", 34, true],
  ["etcd", undefined, "3.5.16-4", 34, false],
  ["etcd", undefined, "3.6.5-1", 34, false],
  ["etcd", undefined, "3.5.31-1", 38, false],
  ["etcd", "3.5.31", "3.5.30-2", 34, false],
  ["etcd", "3.6.5", "3.6.5-1", 34, true],
  ["containerd", undefined, "1:2.3.4~ds1-1", 38, true],
  ["containerd", undefined, "2.4.0~rc1+ds1-1", 34, false],
  ["runc", undefined, "1.3.6+ds1-1", 43, false],
])("for %s, chosen as %s, testing's %s with glibc 2.%i will do: %s", (name, chosen, version, glibc, expected) => {
  const offered = readControl(`Version: ${version}\nDepends: libc6 (>= 2.${glibc}), libseccomp2 (>= 2.5.0)`);
  expect(willDo(name, chosen, offered)).toBe(expected);
});
