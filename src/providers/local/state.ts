import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { coalesced } from "../../concurrency.js";
import { Failure, messageOf } from "../../errors.js";
import { spareAdvice, spareFile, writeWithSpare } from "../../host/files.js";
import { balancerSettings, member, rules, tagged } from "./requests.js";

const resource = tagged.extend({ id: z.string().regex(/^[0-9a-f]{12}$/) });
const portUser = { portId: z.string(), address: z.ipv4(), deleting: z.boolean().optional() };

const port = resource.extend({
  network: z.enum(["front", "back"]),
  address: z.ipv4(),
  groups: z.array(z.string()),
});
const server = resource.extend({
  ...portUser,
  memoryMiB: z.number(),
  zone: z.string().optional(),
  image: z.string(),
  /** The image's layers at the first boot, which the disk is a difference from. */
  layers: z.array(z.string()),
  /** `starting` also stands for a machine that lost power together with the whole cloud, and is to boot again. */
  state: z.enum(["starting", "running", "stopping", "stopped", "failed"]),
  fault: z.string().optional(),
  /** When a stopping server's power is cut, in milliseconds since 1970. */
  stopBy: z.number().optional(),
});
const balancer = resource.extend({ ...portUser, ...balancerSettings.shape, members: z.array(member) });

/** All that an appliance keeps, and part of what a cloud does. */
export const balancingState = z.object({
  version: z.literal(1),
  lastAddress: z.object({ front: z.string().optional(), back: z.string().optional() }),
  ports: z.array(port),
  balancers: z.array(balancer),
});

const schema = balancingState.extend({
  project: z.string(),
  /** The N of 10.N.0.0/16. */
  octet: z.int(),
  groups: z.array(resource.extend({ rules })),
  servers: z.array(server),
  records: z.array(resource.extend({ address: z.ipv4() })),
});

export type BalancingState = z.infer<typeof balancingState>;
export type State = z.infer<typeof schema>;
export type StoredPort = z.infer<typeof port>;
export type StoredServer = z.infer<typeof server>;
export type StoredBalancer = z.infer<typeof balancer>;

export const newId = (): string => randomBytes(6).toString("hex");
export const stateFile = (folder: string): string => join(folder, "state.json");

export function emptyState(octet: number): State {
  const resources = { ports: [], groups: [], servers: [], balancers: [], records: [] };
  return { version: 1, project: `local-${newId()}`, octet, lastAddress: {}, ...resources };
}

export function readState(folder: string): State | undefined {
  return readStored(folder, schema, "delete this cloud and its machines with: sendan down --purge");
}

export function readStored<T>(folder: string, shape: z.ZodType<T>, lastResort: string): T | undefined {
  const file = stateFile(folder);
  // An empty cloud in place of a lost file would delete every machine's disk.
  if (!existsSync(file) && !existsSync(spareFile(file))) return undefined;
  try {
    return shape.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch (error) {
    // A syntax error's own message would quote the file, and an appliance's holds its token and key.
    const said = error instanceof SyntaxError ? "It is not valid JSON." : messageOf(error);
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : said;
    throw new Failure(
      `${file} is damaged, or from another release of Sendan:\n${cause}\n` +
        `${spareAdvice(file)}, or use the release that wrote it. As a last resort, ${lastResort}`,
    );
  }
}

/** The state in memory and its file. Callers change `state` without awaiting in between, and then save. */
export class Store<Kept = State> {
  /** Resolves once every change made so far is on disk. Callers that arrive during a write share the next one. */
  readonly save = coalesced(() => writeWithSpare(stateFile(this.folder), JSON.stringify(this.state, null, 2)));

  constructor(
    private readonly folder: string,
    readonly state: Kept,
  ) {}
}
