// As near as this host comes to a member's laptop: no root, no program on PATH, and a Node.js that says it is on macOS.
import { chown, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { packageRoot } from "../../src/host/paths.js";

const nobody = 65534;

/** The checkout may be private, so the user can read every file. */
const asNobody = [
  ...[`--reuid=${nobody}`, `--regid=${nobody}`, "--clear-groups", "--securebits=+no_setuid_fixup"],
  ...["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"],
];
const onMacos = 'data:text/javascript,Object.defineProperty(process, "platform", { value: "darwin" })';

export async function otherComputer(env = {}) {
  const home = await mkdtemp(join(tmpdir(), "sendan-laptop-"));
  await chown(home, nobody, nobody);
  const command = [process.execPath, "--import", onMacos, join(packageRoot, "bin/sendan.js")];
  return {
    home,
    sendan: (line: string, input = "") =>
      execa("/usr/bin/setpriv", [...asNobody, "--", ...command, ...line.split(" ")], {
        cwd: home,
        env: { HOME: home, TMPDIR: home, PATH: home, ...env },
        extendEnv: false,
        input,
        reject: false,
      }),
    remove: () => rm(home, { recursive: true }),
  };
}
