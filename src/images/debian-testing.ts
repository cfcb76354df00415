// Debian's testing release has newer builds of a few programs than its stable one. They are unpacked, never installed.
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { Failure } from "../errors.js";
import { removeTree } from "../host/files.js";
import { aptIndexTargets, installPackages } from "../host/packages.js";
import { step } from "./cache.js";
import { type Build, debianKeyring, debianMirror } from "./debian.js";

export interface TestingPackage {
  /** The .deb file, in the cache. */
  path: string;
  /** Upstream's version, such as 3.5.30. */
  version: string;
  /** The minor version of the oldest C library that it runs with: 34 for glibc 2.34. */
  glibcMinor: number;
}

/** These packages by name, from the host's own Debian mirror. Fails if the host has none, or that has no testing. */
export async function testingPackages(names: string[], build: Build): Promise<Map<string, TestingPackage>> {
  const folder = await step("debian/testing", [names, build.packagesDate], (draft) => download(names, draft, build));
  const packages = new Map<string, TestingPackage>();
  for (const file of await readdir(folder)) {
    const path = join(folder, file);
    const { stdout } = await execa("dpkg-deb", ["--field", path, "Version", "Depends"]);
    packages.set(String(file.split("_")[0]), { path, ...readControl(stdout) });
  }
  return packages;
}

/** A release candidate, such as 3.6.0~rc1, has no version here, and so is never taken. */
export function readControl(fields: string): Omit<TestingPackage, "path"> {
  return {
    version: /^Version: (?:\d+:)?(\d+\.\d+\.\d+)(?:[-+]|~d)/m.exec(fields)?.[1] ?? "",
    glibcMinor: Number(/\blibc6 \(>= 2\.(\d+)/.exec(fields)?.[1] ?? 0),
  };
}

/** apt checks the signatures, with lists of its own and the host's proxy. The host's sources and lists are untouched. */
async function download(names: string[], draft: string, { progress }: Build): Promise<void> {
  await installPackages(["debian-archive-keyring"], progress);
  const mirror = debianMirror(await aptIndexTargets());
  if (!mirror) throw new Failure("this host has no Debian mirror");
  progress(`Fetching ${names.join(", ")} from Debian testing`);
  const state = join(draft, "apt");
  await mkdir(join(state, "lists/partial"), { recursive: true });
  await writeFile(join(state, "sources.list"), `deb [signed-by=${debianKeyring}] ${mirror} testing main\n`);
  const settings = {
    "Dir::Etc::SourceList": join(state, "sources.list"),
    "Dir::Etc::SourceParts": "/dev/null",
    "Dir::Etc::Preferences": "/dev/null",
    "Dir::Etc::PreferencesParts": "/dev/null",
    "Dir::State::Lists": join(state, "lists"),
    "Dir::State::status": "/dev/null",
    "Dir::Cache": state,
    "APT::Default-Release": "",
    "APT::Update::Error-Mode": "any",
    "Acquire::Languages": "none",
    "Acquire::Retries": "3",
  };
  const options = Object.entries(settings).flatMap(([name, value]) => ["--option", `${name}=${value}`]);
  for (const command of [["update"], ["download", ...names]]) {
    const apt = await execa("apt-get", [...options, ...command], { cwd: draft, stdin: "ignore", reject: false });
    if (apt.failed) throw new Failure(`apt-get said: ${apt.stderr.match(/^E: .*/m)?.[0] ?? apt.stderr}`);
  }
  await removeTree(state);
}
