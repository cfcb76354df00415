// `npm run test:slow -- openstack [VITEST ARGUMENTS]`: starts real OpenStack services, tests against them, and ends them.
// With `--keep` it only starts them, and says how to reach them until it is interrupted.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { installPackages } from "../../src/host/packages.js";
import { cacheFolder, packageRoot } from "../../src/host/paths.js";
import { dyingWithParent } from "../../src/host/processes.js";
import { kubernetesPrograms } from "../../src/host/programs.js";
import { requireRoot } from "../../src/host/root.js";
import { etcdProgram } from "../../src/images/components.js";
import { managerVersion } from "../../src/images/versions.js";
import { formatDuration } from "../../src/time.js";
import { installOpenStack } from "./lab/install.js";
import { startServices } from "./lab/start.js";
import { mountSystem } from "./lab/system.js";

const args = process.argv.slice(2);
const progress = (line: string) => console.error(`[${formatDuration(performance.now())}] ${line}`);
const attached = { stdio: "inherit", reject: false, cwd: packageRoot } as const;
const vitest = ["node_modules/vitest/vitest.mjs", "run", "--config=test/openstack/vitest.config.ts"];

/** Fetches everything, since there is no network later, and runs this program again in namespaces of its own. */
async function outside(): Promise<number | undefined> {
  requireRoot("run OpenStack's services");
  await installPackages(["iproute2"], progress);
  const installed = await installOpenStack(progress);
  await Promise.all([etcdProgram(), kubernetesPrograms(managerVersion, progress)]);

  const namespaces = ["--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--fork", "--kill-child"];
  const [program, ...rest] = dyingWithParent([
    "unshare",
    ...namespaces,
    process.execPath,
    import.meta.filename,
    ...args,
  ]);
  const env = { SENDAN_OPENSTACK_LAB: installed, no_proxy: "*" };
  const lab = execa(program, rest, { ...attached, env, killSignal: "SIGKILL" });
  if (args.includes("--keep")) {
    progress(`Once it is ready: nsenter --net --target=${lab.pid} node ${vitest.join(" ")}`);
    progress(`Logs: /proc/${lab.pid}/root${scratch}/root/var/log`);
  }
  return (await lab).exitCode;
}

/** This is process 1 of its namespaces: when it ends, the kernel ends every service and drops every mount. */
async function inside(installed: string): Promise<number | undefined> {
  mkdirSync(scratch, { recursive: true });
  await startServices(await mountSystem(installed, scratch), progress);
  progress("OpenStack is ready");
  if (args.includes("--keep")) await new Promise(() => {});
  return (await execa(process.execPath, [...vitest, ...args], attached)).exitCode;
}

const scratch = join(cacheFolder(), "openstack-lab");
const installed = process.env.SENDAN_OPENSTACK_LAB;
process.exit((await (installed ? inside(installed) : outside())) ?? 1);
