import { spawnSync } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageRoot } from "./paths.js";

test("a daemon whose log cannot be written works on, and can end", () => {
  const program = `
    import { daemonLog } from ${JSON.stringify(join(packageRoot, "dist/host/logger.js"))};
    const log = daemonLog();
    for (const step of [1, 2, 3]) await new Promise((resolve) => setImmediate(resolve, log.info(step)));
    console.log("worked");
    process.exit(3);`;
  const full = openSync("/dev/full", "w");
  const options = { stdio: ["ignore", "pipe", full], encoding: "utf8", timeout: 60_000 };
  const { status, stdout } = spawnSync(process.execPath, ["--input-type=module", "--eval", program], options);
  closeSync(full);
  expect([status, stdout]).toEqual([3, "worked\n"]);
});
