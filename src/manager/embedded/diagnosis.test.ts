import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { describeEtcdDamage } from "./diagnosis.js";
import { homeAt } from "./home.js";
import { logFile } from "./services.js";

const home = homeAt(mkdtempSync(join(tmpdir(), "sendan-diagnosis-")));
mkdirSync(home.logs);
afterAll(() => rmSync(home.root, { recursive: true }));

const [warning, trace] = ['{"level":"warn","msg":"slow"}', "goroutine 1 [running]:"];
const fatal = (error) => JSON.stringify({ level: "fatal", error, stacktrace: "snap" });

test.each([
  [[warning, "fatal error: fault", trace], "snap/db"],
  [["panic: failed to open database", trace], "snap/db"],
  [["panic: cannot use none as id", trace], "wal"],
  [[fatal("walpb: crc mismatch")], "wal"],
  [["panic: failed to open database", trace, warning], undefined],
  [[fatal("listen tcp: bind: address already in use")], undefined],
  [[fatal("write 0.wal: no space left on device")], undefined],
])("an etcd whose log ends with %j is damaged in %s", (lines, file) => {
  writeFileSync(logFile(home, "etcd"), lines.join("\n"));
  expect(describeEtcdDamage(home)?.match(/member\/(\S+):/)[1]).toBe(file);
});
