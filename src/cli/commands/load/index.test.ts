import { join } from "node:path";
import { execaNode } from "execa";
import { expect, test } from "vitest";
import { sendan } from "../../../../test/support/cli.js";
import { logLine, recordingServer, scratchFile } from "../../../../test/support/load.js";
import { packageRoot } from "../../../host/paths.js";
import { waitFor } from "../../../time.js";

test("sends a target file once, and prints only JSON", async () => {
  const server = await recordingServer();
  const targets = scratchFile("GET /a\nPOST /b\n");
  const { stdout, exitCode } = await sendan(["load", "--url", server.url, "--targets", targets, "-o", "json"]);
  expect(exitCode).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ requests: 2, status_codes: { 200: 2 }, asked_rate: 50 });
});

test("goes round a target file for a duration", async () => {
  const { url } = await recordingServer();
  const { stdout } = await sendan([
    "load",
    "--url",
    url,
    "--targets",
    scratchFile("GET /"),
    "--duration=100ms",
    "-ojson",
  ]);
  const { requests, dropped } = JSON.parse(stdout);
  expect(requests + dropped).toBe(5);
});

test("treats error statuses as a result, and says what a replay skipped", async () => {
  const { url } = await recordingServer((_request, response) => response.writeHead(500).end());
  const log = scratchFile(logLine(0, "GET /a") + logLine(0, "POST /b"));
  const { stdout, exitCode } = await sendan(["load", "--url", url, "--replay", log]);
  expect(exitCode).toBe(0);
  expect(stdout).toMatch(/^Statuses +500: 1$/m);
  expect(stdout).toMatch(/^Skipped +1 with a method .* \(first on line 2\)$/m);
});

test("fails when no request is answered", async () => {
  const { url } = await recordingServer((request) => request.socket.destroy());
  const outcome = await sendan(["load", "--url", url, "--targets", scratchFile("GET /")]);
  expect(outcome).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(`${url} answered no request`) });
});

test("prints the report so far on Ctrl-C", async () => {
  const server = await recordingServer();
  const args = ["load", "--url", server.url, "--rate", "20", "--duration", "2m", "-o", "json"];
  const running = execaNode(join(packageRoot, "bin/sendan.js"), args);
  await waitFor("three requests", () => server.seen.length >= 3);
  running.kill("SIGINT");
  const report = JSON.parse((await running).stdout);
  expect(report.ended).toBe("aborted");
  expect(report.requests + report.unfinished).toBeGreaterThanOrEqual(3);
});

test.each([
  ["--url http://localhost --rate 5", "--rate N --duration D"],
  ["--url localhost:80 --rate 5 --duration 1s", "not an HTTP URL"],
])("exits with 2 for %s", async (args, message) => {
  const outcome = await sendan(["load", ...args.split(" ")]);
  expect(outcome).toMatchObject({ exitCode: 2, stdout: "", stderr: expect.stringContaining(message) });
});
