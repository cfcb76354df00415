import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { packageRoot } from "../../src/host/paths.js";
import { sendan } from "../support/cli.js";

const newer = { "sendan-home.json": '{"version": 2}' };
const foreign = { "logs/mine.log": "mine", "cloud/mine": "mine" };

/** Runs Node.js with a home that holds these files, and checks that it is left as it was. */
async function runIn(files, args, env = {}) {
  const home = mkdtempSync(join(tmpdir(), "sendan-refusal-"));
  onTestFinished(() => rmSync(home, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    writeFileSync(join(home, path), text);
  }
  const before = readdirSync(home, { recursive: true });
  const options = { cwd: home, env: { SENDAN_HOME: home, SENDAN_PASSPHRASE: "", ...env }, reject: false };
  const result = await execa(process.execPath, args, options);
  expect(readdirSync(home, { recursive: true })).toEqual(before);
  return result;
}

test.each([
  ["up", newer, 1, "Use the newer release"],
  ["down --purge", newer, 1, "Use the newer release"],
  ["up", { "sendan-home.json": "{" }, 1, "sendan-home.json is damaged"],
  ["up", foreign, 1, "Sendan did not make it"],
  ["down --purge", foreign, 0, "There is no manager"],
  ["up --certificate-lifetime 1s", {}, 2, "from 15s to 1095d"],
  ["manager backup file", {}, 2, "set SENDAN_PASSPHRASE"],
  ["manager backup file --passphrase-file short", { short: "abc\n" }, 2, "8 characters or more"],
  ["manager backup file --passphrase-file long", { long: "correct horse\n" }, 1, "Run: sendan up"],
  ["manager restore long --passphrase-file long", { long: "correct horse\n" }, 2, "did not write it"],
])("sendan %s in a home with %j changes nothing, and says why", async (command, files, exitCode, message) => {
  const result = await runIn(files, [join(packageRoot, "bin/sendan.js"), ...command.split(" ")]);
  expect(result).toMatchObject({ exitCode, stderr: expect.stringContaining(message) });
});

test.each([
  ["down --purge", "y\n", 1, true],
  ["down --purge", "purge\n", 0, false],
  ["down --purge --yes", "", 0, false],
])("at a terminal, sendan %s and the answer %j exit with %i", async (command, input, exitCode, isKept) => {
  const home = mkdtempSync(join(tmpdir(), "sendan-purge-"));
  onTestFinished(() => rmSync(home, { recursive: true }));
  mkdirSync(join(home, "backups"));
  writeFileSync(join(home, "sendan-home.json"), "");
  const options = { cwd: packageRoot, env: { SENDAN_HOME: home }, input, reject: false };
  const result = await execa(
    "script",
    ["--quiet", "--return", "--command", `bin/sendan.js ${command}`, "/dev/null"],
    options,
  );
  expect([result.exitCode, readdirSync(home).includes("backups")], result.stdout).toEqual([exitCode, isKept]);
  expect(result.stdout.includes("This destroys every cluster")).toBe(input !== "");
});

/** The PATH of a host that has none of the cloud's packages, and no apt. */
function barePath() {
  const PATH = mkdtempSync(join(tmpdir(), "sendan-path-"));
  onTestFinished(() => rmSync(PATH, { recursive: true }));
  for (const program of ["/bin/rm", "/usr/bin/flock", "/usr/bin/setpriv"])
    symlinkSync(program, join(PATH, basename(program)));
  return PATH;
}

test("down says that there is no manager on a host that lacks the cloud's packages", async () => {
  const result = await runIn({}, [join(packageRoot, "bin/sendan.js"), "down"], { PATH: barePath() });
  expect(result).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("There is no manager") });
});

test("up names the packages that it would install on a host without apt", async () => {
  const PATH = barePath();
  expect(await sendan(["up"], { env: { PATH, SENDAN_HOME: join(PATH, "home") } })).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/cannot install .*runc.* tgt.*: this host has no apt-get/),
  });
});

test("without root, up is refused and doctor says what is wrong", async () => {
  // The modules are loaded first, since the checkout may be private.
  const module = (name) => JSON.stringify(pathToFileURL(join(packageRoot, `dist/manager/embedded/${name}.js`)));
  const program = `
    import { doctor } from ${module("doctor")};
    import { up } from ${module("up")};
    process.chdir("/");
    process.setuid(65534);
    console.log(JSON.stringify({ findings: await doctor(), refusal: await up().catch((error) => error.message) }));`;
  const { findings, refusal } = JSON.parse((await runIn({}, ["--input-type=module", "--eval", program])).stdout);
  expect(refusal).toMatch(/without root.*sudo/);
  expect(findings.filter(({ status }) => status === "failed").map(({ name }) => name)).toEqual(["root", "manager"]);
});
