import { mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { sendan } from "../../../../test/support/cli.js";

const manifest = `kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
        - name: app
          resources:
            requests:
              memory: 200Mi # a guess
`;

const aDayOf = (headings, cells) =>
  [`time,${headings}`, ...Array.from({ length: 24 }, (_, hour) => `${3600 * hour},${cells}`), ""].join("\n");

async function project(files) {
  const cwd = await mkdtemp(join(tmpdir(), "rightsize-"));
  onTestFinished(() => rm(cwd, { recursive: true }));
  const all = { "web.yaml": manifest, "use.csv": aDayOf("web/app", "150Mi"), ...files };
  for (const [name, text] of Object.entries(all)) await writeFile(join(cwd, name), text);
  return {
    cwd,
    recommend: (line) => sendan(["rightsize", "recommend", ...line.split(" ")], { cwd }),
    read: (name) => readFile(join(cwd, name), "utf8"),
  };
}

test("prints a table and a diff, and changes nothing without --write", async () => {
  const { recommend, read } = await project();
  const { stdout, exitCode } = await recommend("--samples use.csv -f web.yaml");
  expect(stdout).toMatch(/web\/app +memory +lower +200Mi +165Mi/);
  expect(stdout).toContain("+              memory: 165Mi # a guess");
  expect([exitCode, await read("web.yaml")]).toEqual([0, manifest]);
});

test("lowers nothing from a short history, unless a strategy or a shorter span is named", async () => {
  const { recommend } = await project({ "use.csv": "time,web/app\n0,150Mi\n60,150Mi\n" });
  const outputs = ["", " --strategy safe", " --min-span 0"].map((flags) =>
    recommend(`--samples use.csv -f web.yaml${flags}`),
  );
  expect((await Promise.all(outputs)).map(({ stdout }) => stdout)).toEqual([
    expect.stringMatching(/skip .* 2m\n.*2 samples over 2m, and lowering takes 12 samples over 1d/s),
    expect.stringMatching(/lower +200Mi +165Mi/),
    expect.stringMatching(/lower +200Mi +165Mi/),
  ]);
});

test("backtest scores each strategy, and says when the history is too short for that", async () => {
  const { cwd } = await project();
  const backtest = (...flags) => sendan(["rightsize", "backtest", "--samples", "use.csv", ...flags], { cwd });
  const [once, hourly] = await Promise.all([backtest(), backtest("--hourly")]);
  expect(once.stdout).toMatch(/memory +safe +1 of 1 +9.1% +0.00%\nmemory +median +1 of 1 +0% +0.00%/);
  expect(hourly).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("more than a day") });
});

test("writes the manifest and the page, with only JSON on standard output", async () => {
  const { recommend, read } = await project();
  const { stdout } = await recommend("--samples use.csv -f . --strategy median --write --report out.html -o json");
  expect(JSON.parse(stdout)).toMatchObject({
    formatVersion: 1,
    recommendations: [
      { workload: "web", container: "app", memory: { current: 209715200, recommended: 157286400, action: "lower" } },
    ],
  });
  expect(await read("web.yaml")).toBe(manifest.replace("200Mi", "150Mi"));
  expect(await read("out.html")).toContain("new 150Mi");
});

test("writes the page through a link, such as /dev/stdout, and does not replace the link", async () => {
  const { cwd, recommend, read } = await project({ "real.html": "" });
  await symlink("real.html", join(cwd, "link.html"));
  await recommend("--samples use.csv --report link.html");
  expect(await read("real.html")).toContain("new 165Mi");
});

test.each(["web.yaml", "use.csv", "link.html"])("refuses to write the page over the input %s", async (path) => {
  const { cwd, recommend, read } = await project();
  await symlink("web.yaml", join(cwd, "link.html"));
  const before = await read(path);
  const { stderr, exitCode } = await recommend(`--samples use.csv -f web.yaml --report ${path}`);
  expect([exitCode, stderr, await read(path)]).toEqual([2, expect.stringContaining("would overwrite"), before]);
});

test("exits with 1, and shows both sets of names, when no samples match the manifest", async () => {
  const { recommend } = await project({ "use.csv": aDayOf("frontend/nginx", "150Mi") });
  for (const flags of ["", " --workload web"]) {
    const { stderr, exitCode } = await recommend(`--samples use.csv -f web.yaml${flags}`);
    expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/samples: +frontend\/nginx\n +manifest: web\/app/)]);
  }
});

test("writes a KEDA target together with its request, as the string that KEDA wants", async () => {
  const keda = `kind: ScaledObject
metadata: {name: web}
spec:
  scaleTargetRef: {name: web}
  triggers:
    - {type: cron, metadata: {desiredReplicas: "2"}}
    - {type: memory, metricType: Utilization, metadata: {value: "50"}}
`;
  const { recommend, read } = await project({ "keda.yaml": keda });
  await recommend("--samples use.csv -f . --write");
  expect(await read("web.yaml")).toBe(manifest.replace("200Mi", "165Mi"));
  expect(await read("keda.yaml")).toBe(keda.replace('"50"', '"61"'));
});

test("takes the unit of bare numbers from a flag", async () => {
  const { recommend } = await project({ "use.csv": aDayOf("web/app", "150") });
  expect((await recommend("--samples use.csv -f web.yaml --samples-unit MiB")).stdout).toMatch(/lower +200Mi +16\dMi/);
});

test("edits only the workload that is named", async () => {
  const other = manifest.replace("web", "db");
  const { recommend, read } = await project({ "db.yaml": other, "use.csv": aDayOf("web,db", "100Mi,100Mi") });
  await recommend("--samples use.csv -f . --workload web --write");
  expect([await read("web.yaml"), await read("db.yaml")]).toEqual([manifest.replace("200Mi", "110Mi"), other]);
});

test.each(["{{ .Values.memory }}", '"{{ .Values.memory }}"'])("gives the values to paste for %s", async (value) => {
  const template = manifest.replace("200Mi", value);
  const { recommend, read } = await project({ "web.yaml": template });
  const { stderr, exitCode } = await recommend("--samples use.csv -f web.yaml --write");
  expect(stderr).toMatch(
    /web.yaml, line 1: it is a Helm template.*# web\/app\nresources:\n {2}requests:\n {4}memory: 165Mi/s,
  );
  expect([exitCode, await read("web.yaml")]).toEqual([2, template]);
});

test.each([
  ["-f web.yaml", "--samples CSV or --prometheus URL"],
  ["--samples use.csv --write", "Name it with -f"],
  ["--samples use.csv --dead-band 5", "0.05 or 5%"],
  ["--samples none.csv", "none.csv"],
  ["--samples use.csv -f none.yaml", "cannot read none.yaml"],
  ["--prometheus localhost:9090", "needs an http or https URL"],
])("exits with 2 for %s", async (line, cause) => {
  const { recommend } = await project();
  expect(await recommend(line)).toMatchObject({ exitCode: 2, stdout: "", stderr: expect.stringContaining(cause) });
});
