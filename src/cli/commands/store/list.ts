import { type Item, inventory } from "../../../backups/inventory.js";
import { columns } from "../../../table.js";
import { note, oneLine } from "../../output.js";
import { type StoreOptions, storeAt } from "./location.js";

export async function list(location: string, options: StoreOptions & { output?: "json" }): Promise<void> {
  const items = await inventory(storeAt(location, options));
  if (options.output) return console.log(JSON.stringify({ formatVersion: 1, items }, undefined, 2));
  if (items.length === 0) return note(`${location} holds nothing of Sendan's.`);
  const header = ["KIND", "OF", "ID", "NEWEST", "FILES", "SIZE", "WHAT"];
  console.log(columns([header, ...items.map(row)]).join("\n"));
}

function row({ kind, cluster, id, newest, files, bytes, backup, reason, version, problem }: Item): string[] {
  const what = [backup, reason, version, problem].filter(Boolean).join(", ");
  const cells = [kind, cluster ?? "-", id ?? "-", newest, String(files), `${Math.ceil(bytes / 1024)} KiB`, what];
  return cells.map(oneLine);
}
