import { basename } from "node:path";
import { gzipSync } from "node:zlib";
import { stringify } from "yaml";
import type { Files } from "./boot.js";

/** One part of what is done to a machine at its first boot. */
export interface Setup {
  /** Only root reads them, but for the units. */
  files?: Files;
  /** For programs that do not run as root. */
  publicFiles?: Files;
  /** Text for the end of the image's own files. */
  additions?: { path: string; content: string; isPublic: boolean }[];
  /** They run before any unit is started. */
  commands?: string[][];
}

/** Nova takes 65,535 characters of base64. */
export const maxUserDataBytes = 49_149;

/** The bytes that a cloud is given, and that its limit counts. cloud-init unpacks them. */
export const packUserData = (document: string): Buffer => gzipSync(document);

const isUnit = (path: string) => path.endsWith(".service");
const permissions = (isPublic: boolean) => (isPublic ? "0644" : "0600");

/** The document that cloud-init reads. The local cloud reads the same one. */
export function cloudConfig(setups: Setup[]): string {
  const files = setups.flatMap(({ files = {}, publicFiles = {}, additions = [] }) => [
    ...Object.entries(files).map(([path, content]) => ({ path, permissions: permissions(isUnit(path)), content })),
    ...Object.entries(publicFiles).map(([path, content]) => ({ path, permissions: permissions(true), content })),
    ...additions.map(({ isPublic, ...file }) => ({ ...file, permissions: permissions(isPublic), append: true })),
  ]);
  const units = files.filter(({ path }) => isUnit(path)).map(({ path }) => basename(path));
  const start = ["systemctl", "enable", "--now", "--no-block", ...units];
  const document = { write_files: files, runcmd: [...setups.flatMap(({ commands = [] }) => commands), start] };
  return `#cloud-config\n${stringify(document, { lineWidth: 0, version: "1.1" })}`;
}
