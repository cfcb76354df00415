import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { isWorking } from "./activity.js";
import { killIfIdle, mostStretch, waitWhileWorking } from "./patience.js";

function start(program: string, ...args: string[]) {
  const child = execa(program, args, { reject: false });
  onTestFinished(() => void child.kill("SIGKILL"));
  return child;
}
const spinning = () => start("sha256sum", "/dev/zero");
const sleeping = () => start("sleep", "600");

/** A wait asks once for its workers on each tick, so this counts its time without a clock. */
function watching({ pid }) {
  const patience = {
    ticks: 0,
    idleMs: 20,
    intervalMs: 1,
    workers() {
      patience.ticks++;
      return [pid];
    },
  };
  return patience;
}

test("a wait goes on past its deadline while the process works", async () => {
  const patience = watching(spinning());
  expect(await waitWhileWorking("it", () => patience.ticks >= 5 && "done", patience)).toBe("done");
});

test("the same wait ends, with the last cause, if the process does nothing", async () => {
  const child = sleeping();
  await expect.poll(() => isWorking(child.pid), { timeout: 60_000 }).toBe(false);
  const patience = watching(child);
  const probe = () => patience.ticks >= 5 || Promise.reject(new Error("it is silent"));
  await expect(waitWhileWorking("it", probe, patience)).rejects.toThrow(
    /gave up waiting for it after .*: it is silent/,
  );
});

test("a wait for a process that spins for ever ends too", async () => {
  const patience = watching(spinning());
  await expect(waitWhileWorking("it", () => false, patience)).rejects.toThrow("gave up waiting for it");
  expect(patience.ticks).toBeGreaterThanOrEqual(mostStretch);
});

test("a process that is stopped, or has ended, does not work", async () => {
  const child = spinning();
  expect(isWorking(child.pid)).toBe(true);
  child.kill("SIGSTOP");
  await expect.poll(() => isWorking(child.pid), { timeout: 60_000 }).toBe(false);
  child.kill("SIGKILL");
  await child;
  expect(isWorking(child.pid)).toBe(false);
});

test("a command that does nothing is killed", async () => {
  const child = sleeping();
  expect(await killIfIdle(child, child, { idleMs: 20 })).toMatchObject({ signal: "SIGKILL" });
});
