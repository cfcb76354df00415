import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Failure } from "../../errors.js";
import { writeAtomically } from "../../host/files.js";
import { type Endpoint, ensureEndpoint } from "../remote/endpoint.js";
import { serveCloud } from "../remote/server.js";
import type { Timings } from "./clock.js";
import { simulatedCloud } from "./cloud.js";
import { simulatedDrills, simulatedFaults } from "./faults.js";
import { simulatedClusterCalls } from "./inside.js";
import { type SavedWorld, World } from "./world.js";

const formatVersion = 1;
const saveEveryMs = 10_000;

/** Saving a large world takes long, so it is saved less often: this many times that long goes by first. */
const restFactor = 100;

export interface SimOptions {
  timings?: Partial<Timings>;
  onError(error: unknown, call: string): void;
}

/** Serves the world that the folder holds. It is saved now and then, and when it is stopped. */
export async function startSim(
  folder: string,
  { timings, onError }: SimOptions,
): Promise<{ endpoint: Endpoint; world: World; stop(): Promise<void> }> {
  const file = join(folder, "world.json");
  const world = new World({ timings, saved: await load(file) });
  const groups = {
    faults: simulatedFaults(world),
    drills: simulatedDrills(world),
    inside: simulatedClusterCalls(world),
  };
  const { endpoint, close } = await serveCloud(simulatedCloud(world), await ensureEndpoint(folder), {
    groups,
    batches: true,
    onError,
  });

  let savedRevision = world.revision;
  let saving = Promise.resolve();
  const write = async (): Promise<void> => {
    const { revision } = world;
    if (revision === savedRevision) return;
    await writeAtomically(file, JSON.stringify({ formatVersion, world: world.save() }), { mode: 0o600 });
    savedRevision = revision;
  };
  let dueAt = 0;
  const timer = setInterval(() => {
    const began = performance.now();
    if (began < dueAt) return;
    dueAt = Infinity;
    saving = write()
      .catch((error) => onError(error, "save"))
      .finally(() => {
        dueAt = began + (performance.now() - began) * restFactor;
      });
  }, saveEveryMs);

  const stop = async (): Promise<void> => {
    clearInterval(timer);
    await close();
    await saving.then(write);
  };
  return { endpoint, world, stop };
}

async function load(file: string): Promise<SavedWorld | undefined> {
  if (!existsSync(file)) return undefined;
  const wayOut = "Delete it to start with an empty simulated cloud.";
  let stored: { formatVersion?: number; world: SavedWorld } | null;
  try {
    stored = JSON.parse(await readFile(file, "utf8"));
  } catch {
    throw new Failure(`${file} is damaged. ${wayOut}`);
  }
  if (stored?.formatVersion === formatVersion) return stored.world;
  throw new Failure(`${file} has format ${stored?.formatVersion}, and this release reads ${formatVersion}. ${wayOut}`);
}
