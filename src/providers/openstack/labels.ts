// Sendan's tags are stored in two forms. A label is a description that holds all of them, and is written in the same
// call that creates the resource. Marks are OpenStack's own tags. They only narrow a list, whose items are then
// compared by their labels.
import { createHash } from "node:crypto";
import { hasTags, type Tags } from "../drivers.js";

const format = "sendan/1";

/** The mark on all that Sendan makes. */
export const ownMark = "sendan";

/** Nova's tags are at most 60 characters long, and hold no slash or comma. */
function toMark(key: string, value: string): string {
  const plain = `${key}=${value}`;
  return /^[\w.=-]{1,60}$/.test(plain)
    ? plain
    : `sendan=${createHash("sha256").update(plain).digest("hex").slice(0, 32)}`;
}

export function toMarks(tags: Tags): string[] {
  return [...new Set([ownMark, ...Object.entries(tags).map(([key, value]) => toMark(key, value))])];
}

/** The mark to list by. Callers name tags from the widest to the narrowest; another order only makes the list longer. */
export function narrowestMark(tags: Tags): string {
  return toMarks(tags).at(-1) ?? ownMark;
}

/** The mark of a server or load balancer that stands on the port. */
export function portMark(portId: string): string {
  return toMark("sendan.port", portId);
}

/** A description. `notes` are what the driver needs and OpenStack has no field for. */
export function toLabel(tags: Tags, notes: Tags = {}): string {
  return `${format} ${new URLSearchParams(tags)} ${new URLSearchParams(notes)}`.trimEnd();
}

export function readLabel(description: string | null | undefined): { tags: Tags; notes: Tags } | undefined {
  const [first, tags, notes] = description?.split(" ") ?? [];
  const read = (text = ""): Tags => Object.fromEntries(new URLSearchParams(text));
  return first === format ? { tags: read(tags), notes: read(notes) } : undefined;
}

export type Labelled<T> = T & { label: Tags; notes: Tags };

/** Those of the resources whose label has all of these tags, each with what its label says. */
export function labelled<T extends { description?: string | null }>(all: T[], tags: Tags = {}): Labelled<T>[] {
  return all.flatMap((resource) => {
    const read = readLabel(resource.description);
    return read && hasTags(read, tags) ? [{ ...resource, label: read.tags, notes: read.notes }] : [];
  });
}

/** A server has more tags than a description holds, so they go in its metadata, whose keys cannot have a slash. */
export function toMetadata(tags: Tags, portId: string): Tags {
  const entries = Object.entries(tags).map(([key, value]) => [`sendan:${key.replaceAll("/", ":")}`, value]);
  return { ...Object.fromEntries(entries), sendan: toLabel({}, { port: portId }) };
}

export function readMetadata(metadata: Tags = {}): { tags: Tags; portId: string } | undefined {
  const portId = readLabel(metadata.sendan)?.notes.port;
  const entries = Object.entries(metadata)
    .filter(([key]) => key.startsWith("sendan:"))
    .map(([key, value]) => [key.slice("sendan:".length).replaceAll(":", "/"), value]);
  return portId === undefined ? undefined : { tags: Object.fromEntries(entries), portId };
}
