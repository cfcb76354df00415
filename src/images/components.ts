// etcd, containerd and runc. Each is a layer over the older build that Debian's stable release puts in a machine.
import { mkdir, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { execa } from "execa";
import { Failure } from "../errors.js";
import { downloadChecked, downloadFromArchive, mirrorOf } from "../host/downloads.js";
import { removeTree } from "../host/files.js";
import { architecture } from "../host/programs.js";
import type { Progress } from "../host/steps.js";
import { step, writeTree } from "./cache.js";
import { type Build, newestPackagesDate } from "./debian.js";
import { type TestingPackage, testingPackages } from "./debian-testing.js";
import { compareVersions, componentVersions, fromStable } from "./versions.js";

export const layeredComponents = ["etcd", "containerd", "runc"] as const;
type Name = (typeof layeredComponents)[number];

interface Component {
  /** Where Debian puts its programs. */
  programs: string[];
  packages: string[];
  /** The minor version of the oldest C library that it must run with. */
  glibcMinor: number;
  /** Puts upstream's build of its programs in the folder `to`. */
  download(version: string, to: string): Promise<void>;
}

const etcdNames = ["etcd", "etcdctl", "etcdutl"];
const containerdNames = ["containerd", "containerd-shim-runc-v2", "ctr"];
const machinesGlibc = 41;

const components: Record<Name, Component> = {
  etcd: {
    programs: etcdNames.map((name) => `/usr/bin/${name}`),
    packages: ["etcd-server", "etcd-client"],
    // It runs on the host too, which may be as old as Ubuntu 22.04.
    glibcMinor: 35,
    download(version, to) {
      const release = `etcd-v${version}-linux-${architecture}`;
      const file = { path: `v${version}/${release}.tar.gz`, checksums: `v${version}/SHA256SUMS` };
      const members = etcdNames.map((name) => `${release}/${name}`);
      return downloadFromArchive({ project: "etcd", ...file }, members, to);
    },
  },
  containerd: {
    programs: containerdNames.map((name) => `/usr/bin/${name}`),
    packages: ["containerd"],
    glibcMinor: machinesGlibc,
    download(version, to) {
      const path = `v${version}/containerd-${version}-linux-${architecture}.tar.gz`;
      const members = containerdNames.map((name) => `bin/${name}`);
      return downloadFromArchive({ project: "containerd", path, checksums: `${path}.sha256sum` }, members, to);
    },
  },
  runc: {
    programs: ["/usr/sbin/runc"],
    packages: ["runc"],
    glibcMinor: machinesGlibc,
    download(version, to) {
      const file = { path: `v${version}/runc.${architecture}`, checksums: `v${version}/runc.sha256sum` };
      return downloadChecked({ project: "runc", ...file }, join(to, "runc"));
    },
  },
};

const versionFile = (name: Name): string => `/usr/share/sendan/${name}.version`;

/** The layer with a component at the chosen version, or else at its default for this date of Debian's packages. */
export function componentLayer(name: Name, chosen: string | undefined, build: Build): Promise<string> {
  return step(`layers/${name}`, chosen ?? [componentVersions[name], build.packagesDate], async (draft) => {
    const scratch = join(draft, "fetched");
    await mkdir(scratch);
    const { version, pathOf } = await fetchPrograms(name, chosen, scratch, build);
    const programs = Object.fromEntries(components[name].programs.map((path) => [path, { program: pathOf(path) }]));
    await writeTree(draft, { ...programs, [versionFile(name)]: version });
    await removeTree(scratch);
  });
}

/** An image's layers for all three, and the version of each. */
export async function componentLayers(
  chosen: Partial<Record<Name, string>> | undefined,
  build: Build,
): Promise<{ layers: string[]; versions: Record<string, string> }> {
  const layers: string[] = [];
  const versions: Record<string, string> = {};
  for (const name of layeredComponents) {
    const layer = chosen?.[name] === fromStable ? undefined : await componentLayer(name, chosen?.[name], build);
    if (layer) layers.push(layer);
    versions[name] = layer ? await readFile(join(layer, versionFile(name)), "utf8") : fromStable;
  }
  return { layers, versions };
}

/** The default etcd of machines. It runs on the host too, where it serves the embedded manager. */
export async function etcdProgram(progress: Progress = () => {}): Promise<string> {
  const build = { packagesDate: await newestPackagesDate(), progress };
  return join(await componentLayer("etcd", undefined, build), "usr/bin/etcd");
}

/** From the mirror if one is set, from Debian testing if its build will do, and otherwise from upstream. */
async function fetchPrograms(name: Name, chosen: string | undefined, scratch: string, build: Build) {
  const packages = mirrorOf(name) ? [] : await suitableInTesting(name, chosen, build);
  for (const { path } of packages) await execa("dpkg-deb", ["--extract", path, scratch]);
  if (packages[0]) return { version: packages[0].version, pathOf: (path: string) => join(scratch, path) };
  const version = chosen ?? componentVersions[name].default;
  build.progress(`Fetching ${name} ${version}`);
  await components[name].download(version, scratch);
  return { version, pathOf: (path: string) => join(scratch, basename(path)) };
}

async function suitableInTesting(name: Name, chosen: string | undefined, build: Build): Promise<TestingPackage[]> {
  const all = Object.values(components).flatMap(({ packages }) => packages);
  const offered = await testingPackages(all, build).catch((error) => {
    if (!(error instanceof Failure)) throw error;
    build.progress(`No ${name} from Debian testing: ${error.message}`);
  });
  const packages = components[name].packages.map((one) => offered?.get(one));
  return packages.every((one): one is TestingPackage => Boolean(one && willDo(name, chosen, one))) ? packages : [];
}

/** Testing moves on by itself. Unasked, it may bring a newer release, but none that an upgrade has to prepare for. */
export function willDo(name: Name, chosen: string | undefined, offered: Omit<TestingPackage, "path">): boolean {
  const { version, glibcMinor } = offered;
  if (glibcMinor > components[name].glibcMinor) return false;
  if (chosen) return version === chosen;
  const known = componentVersions[name];
  return version.startsWith(`${known.series}.`) && compareVersions(version, known.default) >= 0;
}
