// The commands that talk to a manager are tried in the same way in commands.api.test.ts.
import { chmod, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { outputOf } from "../../test/support/cli.js";
import { recordingServer } from "../../test/support/load.js";
import { otherComputer } from "../../test/support/other-computer.js";

async function laptopWith(files: Record<string, string>, env = {}) {
  const laptop = await otherComputer(env);
  onTestFinished(laptop.remove);
  for (const [name, text] of Object.entries(files)) {
    await writeFile(join(laptop.home, name), text);
    await chmod(join(laptop.home, name), 0o666);
  }
  return laptop;
}

const container = { name: "app", resources: { requests: { memory: "200Mi" } } };
const workload = {
  kind: "Deployment",
  metadata: { name: "web" },
  spec: { template: { spec: { containers: [container] } } },
};
const samples = ["time,web/app", ...Array.from({ length: 24 }, (_, hour) => `${3600 * hour},150Mi`), ""].join("\n");

test("rightsize edits a manifest without root or Linux", async () => {
  const { sendan, home } = await laptopWith({ "web.json": JSON.stringify(workload), "use.csv": samples });
  await outputOf(sendan("rightsize recommend --samples use.csv -f web.json --write"));
  expect(await readFile(join(home, "web.json"), "utf8")).toContain('"memory":"165Mi"');
});

test("load sends requests without root or Linux", async () => {
  const [{ url }, { sendan }] = [await recordingServer(), await laptopWith({ targets: "GET /a\nPOST /b\n" })];
  const report = await outputOf(sendan(`load --url ${url} --targets targets -o json`));
  expect(JSON.parse(report)).toMatchObject({ status_codes: { 200: 2 } });
});

test("with no kubeconfig, a command there asks for one, and not for sendan up", async () => {
  const { sendan } = await laptopWith({});
  expect(await sendan("get clusters")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("SENDAN_KUBECONFIG"),
  });
});
