// Causes of a dead manager that `sendan up` cannot cure. Every command may load this file, so it imports nothing heavy.
import { existsSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { readLog } from "../../host/logs.js";
import type { Home } from "./home.js";
import { logFile } from "./services.js";
import { etcdData } from "./state.js";

/** etcd takes 64 MB at a time for its log. */
const leastFreeBytes = 80 * 2 ** 20;

const crashOnData = /^(panic:|fatal error:|\{"level":"fatal".*"error":"[^"]*(wal|crc|snap|EOF))/;

export function describeFullDisk({ root }: Home): string | undefined {
  if (!existsSync(root)) return undefined;
  // Root may use the blocks that are reserved.
  const { bfree, bsize, files, ffree } = statfsSync(root);
  if (bfree * bsize >= leastFreeBytes && (files === 0 || ffree > 0)) return undefined;
  const wayOut = `Free some space, and what was running carries on by itself. See: du --summarize --human-readable ${root}/*`;
  return `the disk that holds ${root} is full. ${wayOut}`;
}

/** etcd reports a damaged file with a stack trace, which seldom names it. */
export function describeEtcdDamage(home: Home): string | undefined {
  const lines = readLog(logFile(home, "etcd"));
  const end = lines.slice(lines.findLastIndex((line) => line.startsWith('{"level":"warn"')) + 1);
  const crash = end.findLast((line) => crashOnData.test(line));
  if (!crash || /no space left|permission denied|out of memory/.test(crash)) return undefined;
  const data = etcdData({ folder: home.manager });
  const file = join(data, "member", /wal|none as id/i.test(crash) ? "wal" : "snap/db");
  const cause = crash.startsWith("{") ? (/"error":"([^"]*)"/.exec(crash)?.[1] ?? "fatal error") : crash;
  return [
    `the manager's etcd cannot read its data, most likely ${file}: ${cause.slice(0, 200)}. Clusters serve on, but are not healed.`,
    "Run: sendan manager restore FILE --force",
    `With no such file, move ${data} aside and run sendan up, for an empty manager that leaves the machines alone.`,
    "Then run: sendan manager recover STORE --recovery-key FILE",
  ].join("\n");
}

export function diagnose(home: Home): string | undefined {
  return describeFullDisk(home) ?? describeEtcdDamage(home);
}
