// The two things that machines need of the kernel they share, and cannot have by themselves. Both last until a reboot.
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { Failure } from "../../errors.js";
import { readIfPresent } from "../../host/files.js";
import { type Finding, ok, warning } from "../../host/findings.js";
import type { Progress } from "../../host/steps.js";

export interface Kernel {
  /** Where its sysctls are. */
  sysctls: string;
  loadModule(name: string): Promise<unknown>;
}

const hostKernel: Kernel = { sysctls: "/proc/sys", loadModule: (name) => execa("modprobe", [name]) };

/** All machines draw on root's share, ten or more each, and a stock host allows 128. */
const inotifyInstances = { least: 512, raisedTo: 1024 };

interface Need {
  name: string;
  /** What is wrong, if anything. */
  lack: string | undefined;
  found: string;
  /** What a person would type to meet it. */
  command: string;
  meet(): Promise<unknown>;
}

function inotify({ sysctls }: Kernel): Need {
  const file = join(sysctls, "fs/inotify/max_user_instances");
  const limit = Number(readIfPresent(file) ?? 0);
  const isLow = limit < inotifyInstances.least;
  return {
    name: "inotify",
    lack: isLow ? `machines share the host's ${limit} inotify instances, and each takes ten or more` : undefined,
    found: `${limit} instances`,
    command: `sysctl --write fs.inotify.max_user_instances=${inotifyInstances.raisedTo}`,
    meet: () => writeFile(file, `${inotifyInstances.raisedTo}\n`),
  };
}

function bridgeFilter({ sysctls, loadModule }: Kernel): Need {
  const folder = join(sysctls, "net/bridge");
  return {
    name: "br_netfilter",
    lack: existsSync(folder) ? undefined : "without br_netfilter, traffic between pods of one node passes by its rules",
    found: "loaded",
    command: "modprobe br_netfilter",
    async meet() {
      await loadModule("br_netfilter");
      // The module starts by sending the host's own bridges through its firewall too, where Docker's and ufw's
      // forwarding rules would cut off its virtual machines. Each namespace has its own copy of these switches.
      for (const tables of ["iptables", "ip6tables", "arptables"]) {
        await writeFile(join(folder, `bridge-nf-call-${tables}`), "0\n");
      }
    },
  };
}

const needs = (kernel: Kernel): Need[] => [inotify(kernel), bridgeFilter(kernel)];

export function checkKernelSettings(kernel = hostKernel): Finding[] {
  return needs(kernel).map(({ name, lack, found, command }) =>
    lack ? warning(name, `${lack}. sendan up runs: ${command}`) : ok(name, found),
  );
}

/** Changes only what falls short. Where that is not allowed, as in a container, it names the command to run outside. */
export async function ensureKernelSettings(progress: Progress, kernel = hostKernel): Promise<void> {
  for (const { command, meet } of needs(kernel).filter(({ lack }) => lack)) {
    progress(`Running ${command}`);
    // The check below reports whatever is still lacking.
    await meet().catch(() => {});
  }
  const unmet = needs(kernel).filter(({ lack }) => lack);
  if (unmet.length === 0) return;
  throw new Failure(
    [
      "this host's kernel cannot run a cluster as it is, and did not let Sendan change it:",
      ...unmet.map(({ lack }) => `  ${lack}`),
      "Run this as root, outside any container, and then sendan up:",
      `  ${unmet.map(({ command }) => command).join(" && ")}`,
    ].join("\n"),
  );
}
