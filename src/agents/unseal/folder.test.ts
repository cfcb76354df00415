import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { keysOf } from "../../../test/support/seal.js";
import { seal } from "../../bootstrap/seal.js";
import { openFolder } from "./folder.js";

const keys = keysOf("worker");

/** A Secret's volume, as the kubelet lays it out. */
function volume() {
  const folder = mkdtempSync(join(tmpdir(), "sendan-unseal-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [from, to] = [join(folder, "from"), join(folder, "to")];
  for (const path of [join(from, "..2027/tls"), to]) mkdirSync(path, { recursive: true });
  symlinkSync("..2027", join(from, "..data"));
  for (const [path, mode] of Object.entries({ ".token": 0o664, "tls/key": 0o400 })) {
    writeFileSync(join(from, "..data", path), seal(keys, "worker", "ns/login", `in ${path}`));
    chmodSync(join(from, "..data", path), mode);
    const [top] = path.split("/");
    symlinkSync(join("..data", top), join(from, top));
  }
  return [from, to];
}

test("opens each file at its path and with its mode, also a second time", () => {
  const [from, to] = volume();
  for (const _ of ["first", "second"]) openFolder(keys, "ns/login", from, to);
  expect(readdirSync(to, { recursive: true }).sort()).toEqual([".token", "tls", "tls/key"]);
  const file = (path: string) => [readFileSync(join(to, path), "utf8"), statSync(join(to, path)).mode & 0o777];
  expect([file(".token"), file("tls/key")]).toEqual([
    ["in .token", 0o664],
    ["in tls/key", 0o400],
  ]);
});

test("fails on the values of another Secret", () => {
  const [from, to] = volume();
  expect(() => openFolder(keys, "ns/other", from, to)).toThrow("unable to authenticate");
});
