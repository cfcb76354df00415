import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { waitFor } from "../time.js";
import { identify, isRunning, runningProcess, startDaemon, stopDaemon, writePidFile } from "./processes.js";

function daemon(script) {
  const folder = mkdtempSync(join(tmpdir(), "sendan-processes-"));
  const files = { pidFile: join(folder, "pid"), logFile: join(folder, "log") };
  onTestFinished(async () => {
    await stopDaemon(files.pidFile, { graceMs: 0 });
    rmSync(folder, { recursive: true });
  });
  const log = () => readFileSync(files.logFile, "utf8");
  const argv = [process.execPath, "--eval", `${script}; console.log("up"); setInterval(() => {}, 1000)`];
  return { ...files, argv, log, up: () => waitFor("the daemon", () => log().includes("up")) };
}

test("starts a daemon once, and lets it finish its work when it is stopped", async () => {
  const polite = daemon(`process.on("SIGTERM", () => { console.error("bye"); process.exit(); })`);
  await Promise.all([startDaemon(polite), startDaemon(polite)]);
  await polite.up();
  expect([isRunning(polite.pidFile), existsSync(polite.pidFile)]).toEqual([true, true]);
  await stopDaemon(polite.pidFile, { graceMs: 60_000 });
  expect([polite.log(), existsSync(polite.pidFile)]).toEqual(["up\nbye\n", false]);
});

test("kills a daemon that ignores SIGTERM", async () => {
  const stubborn = daemon(`process.on("SIGTERM", () => {})`);
  await startDaemon(stubborn);
  await stubborn.up();
  const { pid } = runningProcess(stubborn.pidFile);
  expect(identify(pid)).toMatchObject({ pid });
  await stopDaemon(stubborn.pidFile, { graceMs: 50 });
  expect(identify(pid)).toBeUndefined();
});

test.each(["startTime", "boot"])("spares a process that has the pid but another %s", async (field) => {
  const [bystander, { pidFile }] = [daemon(""), daemon("")];
  await startDaemon(bystander);
  writePidFile(pidFile, { ...runningProcess(bystander.pidFile), [field]: "1" });
  expect(isRunning(pidFile)).toBe(false);
  await stopDaemon(pidFile);
  expect(isRunning(bystander.pidFile)).toBe(true);
});

test("takes a zombie for ended", async () => {
  // The parent blocks, and so never reaps its child.
  const script = `fs.writeSync(1, child_process.spawn("true").pid + "\\n");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)`;
  const parent = execa(process.execPath, ["--eval", script], { reject: false });
  onTestFinished(() => void parent.kill());
  const pid = Number((await parent.iterable({}).next()).value);
  await waitFor("a zombie", () => readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z "));
  expect(identify(pid)).toBeUndefined();
});

test.each(["", '{"version":1,"pid":12', "\0\0\0", "null", "12"])("takes the pid file %j for no process", (text) => {
  const { pidFile } = daemon("");
  writeFileSync(pidFile, text);
  expect(isRunning(pidFile)).toBe(false);
});

test("names a program that is missing", async () => {
  await expect(startDaemon({ ...daemon(""), argv: ["no-such-program"] })).rejects.toThrow(
    "cannot start no-such-program",
  );
});
