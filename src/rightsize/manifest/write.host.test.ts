import { chmod, chown, link, lstat, readdir, stat, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { execa } from "execa";
import { expect, test } from "vitest";
import { repositoryOf } from "../../../test/support/repository.js";
import { writeEdits } from "./write.js";

const nobody = 65_534;

async function twoFiles() {
  const repository = await repositoryOf({ "in/a.yaml": "a: 1\n", "in/b.yaml": "b: 1\n" });
  const { path, read } = repository;
  const edits = ["a", "b"].map((key) => ({
    path: path(`in/${key}.yaml`),
    before: `${key}: 1\n`,
    after: `${key}: 22\n`,
  }));
  return { ...repository, edits, texts: async () => (await read("in/a.yaml")) + (await read("in/b.yaml")) };
}

/** Runs a script in a process of its own, with `writeEdits`, `edits` and `fs` in scope. */
async function runScript({ path, edits }, script, wrapper = []) {
  const contents = `import fs from "node:fs"; import { writeEdits } from "./write.ts"; const edits = ${JSON.stringify(edits)}; ${script}`;
  const outfile = path("script.cjs");
  await build({ stdin: { contents, resolveDir: import.meta.dirname }, bundle: true, platform: "node", outfile });
  const [program, ...args] = [...wrapper, process.execPath, outfile];
  return execa(program, args, { reject: false });
}

test("keeps a file's mode, owner, symbolic link and hard link", async () => {
  const { path, read, edits } = await twoFiles();
  await chown(path("in/a.yaml"), nobody, nobody);
  await chmod(path("in/a.yaml"), 0o666);
  await symlink("in/a.yaml", path("soft.yaml"));
  await link(path("in/b.yaml"), path("hard.yaml"));
  writeEdits([{ ...edits[0], path: path("soft.yaml") }, edits[1]]);
  expect([await read("in/a.yaml"), await read("hard.yaml")]).toEqual(["a: 22\n", "b: 22\n"]);
  expect(await stat(path("in/a.yaml"))).toMatchObject({ uid: nobody, gid: nobody, mode: 0o100666 });
  expect((await lstat(path("soft.yaml"))).isSymbolicLink()).toBe(true);
});

test("keeps the owner of a file that someone else may write", async () => {
  const files = await twoFiles();
  for (const name of [".", "in", "in/a.yaml", "in/b.yaml"]) await chmod(files.path(name), 0o777);
  expect(await runScript(files, `process.setuid(${nobody}); writeEdits(edits);`)).toMatchObject({ stderr: "" });
  expect([await files.texts(), (await stat(files.path("in/a.yaml"))).uid]).toEqual(["a: 22\nb: 22\n", 0]);
  expect(await readdir(files.path("in"))).toEqual(["a.yaml", "b.yaml"]);
});

test.each([
  ["is read-only", (file) => chmod(file, 0o444), "b: 1\n"],
  ["has changed since it was read", (file) => writeFile(file, "# mine"), "# mine"],
])("writes no file if the last %s", async (cause, spoil, last) => {
  const { edits, texts } = await twoFiles();
  await spoil(edits[1].path);
  expect(() => writeEdits(edits)).toThrow(`b.yaml ${cause}, so nothing was written`);
  expect(await texts()).toBe(`a: 1\n${last}`);
});

test.each(["replaced", "written in place"])("changes no file if the disk fills, when they are %s", async (how) => {
  const files = await twoFiles();
  const folder = files.path("in");
  files.edits[1].after += "#".repeat(100_000);
  const script = `
    require("node:child_process").execFileSync("mount", ["-t", "tmpfs", "-o", "size=32k", "tmpfs", "${folder}"]);
    for (const { path, before } of edits) fs.writeFileSync(path, before);
    if (${how !== "replaced"}) for (const { path } of edits) fs.linkSync(path, path + ".link");
    try { writeEdits(edits); } catch (error) { console.error(error.message); }
    const names = fs.readdirSync("${folder}").filter((name) => !name.endsWith(".link")).sort();
    console.log(JSON.stringify(names.map((name) => fs.readFileSync("${folder}/" + name, "utf8"))));`;
  const { stdout, stderr } = await runScript(files, script, ["unshare", "--mount"]);
  expect(stderr).toMatch(new RegExp(`cannot write ${join(folder, "b.yaml")}: ENOSPC.*No file was changed`));
  expect(JSON.parse(stdout)).toEqual(["a: 1\n", "b: 1\n"]);
});

test("finishes all the files if Ctrl-C comes after the first", async () => {
  const files = await twoFiles();
  const script = `
    const rename = fs.renameSync;
    fs.renameSync = (...paths) => { rename(...paths); process.kill(process.pid, "SIGINT"); };
    writeEdits(edits);
    console.log("written");`;
  expect(await runScript(files, script)).toMatchObject({ stdout: "written" });
  expect(await files.texts()).toBe("a: 22\nb: 22\n");
});

test("puts the first file back if the second cannot be replaced", async () => {
  const files = await twoFiles();
  // A file that is mounted into a container cannot be renamed over.
  const script = `
    require("node:child_process").execFileSync("mount", ["--bind", edits[1].path, edits[1].path]);
    writeEdits(edits);`;
  expect((await runScript(files, script, ["unshare", "--mount"])).stderr).toMatch(/EBUSY.*No file was changed/);
  expect(await files.texts()).toBe("a: 1\nb: 1\n");
});
