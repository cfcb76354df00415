import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { applyCloudConfig, parseCloudConfig } from "./cloud-config.js";

const parse = (body) => parseCloudConfig(`#cloud-config\n${body}\n`);

test.each([
  ["'0600'", 0o600],
  ["0600", 0o600],
  ["'755'", 0o755],
])("reads the permissions %s as cloud-init does", (text, mode) => {
  expect(parse(`write_files: [{path: /a, permissions: ${text}}]`).write_files[0].permissions).toBe(mode);
});

test("reads a document with CRLF line ends as the same document", () => {
  const text = "#cloud-config\nwrite_files:\n- path: /a\n  content: |\n    one\n    two\nruncmd:\n- [ls]\n";
  expect(parseCloudConfig(text.replaceAll("\n", "\r\n"))).toEqual(parseCloudConfig(text));
});

test.each([
  ["another module", "packages: [hunter2]", "packages"],
  ["a shell line", "runcmd: [echo hunter2]", "userData.runcmd.0: must be a list"],
  ["an encoding", "write_files: [{path: /a, content: hunter2, encoding: b64}]", "encoding"],
  ["a relative path", "write_files: [{path: a, content: hunter2}]", "absolute path"],
  ["a path that climbs", "write_files: [{path: /../a, content: hunter2}]", "must not hold .."],
  ["broken YAML", "write_files: [{content: hunter2", "not valid YAML at line"],
  ["too much", `# hunter2 ${randomBytes(50_000).toString("hex")}`, "over 49149 bytes"],
])("refuses %s, and quotes no secret", async (_, body, cause) => {
  const error = await (async () => parse(body))().catch((thrown) => thrown);
  expect(error).toMatchObject({ kind: "invalid", message: expect.stringContaining(cause) });
  expect(error.message).not.toContain("hunter2");
});

test("follows symbolic links within the machine's root, wherever they point", async () => {
  const folder = mkdtempSync(join(tmpdir(), "sendan-root-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const root = join(folder, "root");
  mkdirSync(root);
  for (const [name, target] of Object.entries({ absolute: folder, up: "..", loop: "loop" })) {
    symlinkSync(target, join(root, name));
  }
  const write = (path) =>
    applyCloudConfig(root, parse(`write_files: [{path: ${path}, content: x, permissions: '0666'}]`));
  await write("/absolute/one");
  await write("/up/two");
  expect(readFileSync(join(root, folder, "one"), "utf8")).toBe("x");
  expect(statSync(join(root, "two")).mode & 0o777).toBe(0o666);
  await expect(write("/loop/three")).rejects.toThrow("form a loop");
});

test("adds to a file when told to append, and otherwise replaces it", async () => {
  const root = mkdtempSync(join(tmpdir(), "sendan-root-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const files = "{path: /a, content: old}, {path: /a, content: one}, {path: /a, content: two, append: true}";
  await applyCloudConfig(root, parse(`write_files: [${files}]`));
  expect(readFileSync(join(root, "a"), "utf8")).toBe("onetwo");
});
