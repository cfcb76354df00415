// The part of cloud-init that Sendan's machines use.
import { chmod, mkdir, readlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { parse, YAMLError } from "yaml";
import { z } from "zod";
import { maxUserDataBytes, packUserData } from "../../bootstrap/cloud-config.js";
import { Failure } from "../../errors.js";
import { CloudError } from "../drivers.js";
import { checked } from "../remote/checked.js";

const word = z.string().regex(/^[^\0]*$/, "must hold no NUL");
const octal = z
  .string()
  .regex(/^[0-7]{3,4}$/)
  .transform((digits) => Number.parseInt(digits, 8));
const file = z.strictObject({
  path: word
    .regex(/^\/.*[^/]$/, "must be the absolute path of a file")
    .refine((path) => !path.split("/").includes(".."), "must not hold .."),
  content: z.string().default(""),
  append: z.boolean().optional(),
  permissions: z.union([octal, z.int().min(0).max(0o7777)], "must be octal, such as '0600'").default(0o644),
});
const schema = z.strictObject({
  write_files: z.array(file).default([]),
  runcmd: z.array(z.array(word, "must be a list of arguments, not a shell line").min(1)).default([]),
});

export type CloudConfig = z.infer<typeof schema>;

export function parseCloudConfig(text: string): CloudConfig {
  // The limit is OpenStack's, so that what boots here also fits there.
  if (packUserData(text).length > maxUserDataBytes)
    throw new CloudError("invalid", `userData is over ${maxUserDataBytes} bytes compressed`);
  if (text && !text.startsWith("#cloud-config")) {
    throw new CloudError("invalid", "userData must start with the line #cloud-config");
  }
  let document: unknown;
  try {
    // cloud-init reads YAML 1.1, where a bare 0644 is octal.
    document = parse(text, { version: "1.1", logLevel: "error" });
  } catch (error) {
    // The parser's own message quotes the document, which holds secrets.
    const line = error instanceof YAMLError ? error.linePos?.[0].line : undefined;
    throw new CloudError("invalid", `userData is not valid YAML${line ? ` at line ${line}` : ""}`);
  }
  return checked("userData", schema, document ?? {});
}

/** One argument in a systemd unit, where quotes, backslashes, `%` and `$` all have a meaning. */
function quote(argument: string): string {
  const hex = (character: string) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
  return `"${argument.replace(/[^ -~\x80-\uffff]|["\\;]/g, hex).replace(/[%$]/g, "$&$&")}"`;
}

/** As under cloud-init, commands run in order once the machine has booted, and one that fails does not stop the rest. */
function commandsUnit(runcmd: string[][]): string {
  return `[Unit]
Description=Commands from user data
After=multi-user.target systemd-networkd.service

[Service]
Type=oneshot
ExecStart=-/usr/lib/systemd/systemd-networkd-wait-online --interface=eth0:routable --ipv4
${runcmd.map((argv) => `ExecStart=-/usr/bin/env -- ${argv.map(quote).join(" ")}`).join("\n")}
RemainAfterExit=yes
`;
}

/** Follows symbolic links as the machine would: an absolute one starts again at the machine's root, not the host's. */
async function resolveIn(root: string, path: string): Promise<string> {
  const rest = path.split("/");
  let resolved = "/";
  let links = 0;
  for (let part = rest.shift(); part !== undefined; part = rest.shift()) {
    const next = join(resolved, part);
    const target = next === "/" ? undefined : await readlink(join(root, next)).catch(() => undefined);
    if (target === undefined) resolved = next;
    else if (++links > 40) throw new Failure(`cannot write ${path}: its symbolic links form a loop`);
    else {
      if (target.startsWith("/")) resolved = "/";
      rest.unshift(...target.split("/"));
    }
  }
  return join(root, resolved);
}

/** Writes into a machine in which nothing runs yet. systemd then runs the commands, with or without the daemon. */
export async function applyCloudConfig(root: string, { write_files, runcmd }: CloudConfig): Promise<void> {
  // /run is empty at the next boot, so the commands run once.
  const units = [
    { path: "/run/systemd/system/user-data.service", content: commandsUnit(runcmd) },
    { path: "/run/systemd/system/multi-user.target.d/user-data.conf", content: "[Unit]\nWants=user-data.service\n" },
  ];
  for (const { path, content, permissions, append } of [...write_files, ...units.map((unit) => file.parse(unit))]) {
    const target = await resolveIn(root, path);
    await mkdir(dirname(target), { recursive: true, mode: 0o755 });
    await writeFile(target, content, { mode: permissions, flag: append ? "a" : "w" });
    await chmod(target, permissions);
  }
}
