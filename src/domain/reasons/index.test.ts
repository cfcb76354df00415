import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { stallReasons } from "./stalled.js";
import { waitReasons } from "./waiting.js";

// The type check sees to it that every reason in use is listed.
test("every reason that is listed is in use", () => {
  const source = ["src/archiver", "src/controllers", "src/domain", "src/kube/controller"]
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((file) => `${folder}/${file}`))
    .filter((file) => file.endsWith(".ts") && !/\.test\.ts$|\/reasons\//.test(file))
    .map((file) => readFileSync(file, "utf8"))
    .join();
  expect(Object.keys({ ...stallReasons, ...waitReasons }).filter((reason) => !source.includes(`"${reason}"`))).toEqual(
    [],
  );
});
