import { note, typedPath } from "./output.js";

/** Tells whoever has just been given a recovery key what to do with it. */
export function noteRecoveryKey(file: string | undefined): void {
  if (!file) return;
  note(`The recovery key is in ${typedPath(file)}. Move it to a safe place off this host.`);
  note("With the store of backups, it recovers a lost manager, and opens every cluster.");
}
