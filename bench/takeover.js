// A lost manager's recovery from the store: how long each step takes, and how large its backup is. The clusters are simulated.
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { homeAt, requireInstallation } from "../dist/manager/embedded/home.js";
import { managerServices, stopServices } from "../dist/manager/embedded/services.js";
import { waitFor } from "../dist/time.js";

const object = (kind, name, spec) => ({ apiVersion: "sendan.dev/v1", kind, metadata: { name }, spec });

export async function run({ sendan, clusters = 20 }) {
  const home = homeAt();
  const file = join(home.root, "fleet.json");
  const items = [
    object("Provider", "sim", { type: "sim", backups: { directory: home.backups } }),
    ...Array.from({ length: Number(clusters) }, (_, index) =>
      object("Cluster", `fleet-${index}`, { provider: "sim", version: "1.33.4" }),
    ),
  ];
  await writeFile(file, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  const untilReady = () => sendan("apply", "-f", file, "--wait");
  const json = async (...args) => JSON.parse((await sendan(...args, "-o", "json")).stdout).items;
  const servers = async () => (await json("get", "machines")).map(({ status }) => status.serverId);
  const recover = (...args) => sendan("manager", "recover", home.backups, "--recovery-key", home.recoveryKey, ...args);
  await untilReady();
  const before = await servers();
  const recorded = async () => [...(await recover("--dry-run")).stdout.matchAll(/ sim +(\d+)/g)];
  const isCurrent = async () => (await recorded()).reduce((sum, [, count]) => sum + Number(count), 0) === before.length;
  await waitFor("the records", isCurrent, { timeoutMs: 600_000 });
  const { bytes, files } = (await json("store", "list", home.backups)).find(({ kind }) => kind === "manager");

  await stopServices(requireInstallation(), ["supervisor", ...managerServices]);
  await rm(home.manager, { recursive: true });
  const steps = {
    "start an empty manager": () => sendan("up"),
    [`recover ${clusters} clusters`]: recover,
    // A Ready that came from the store proves nothing, so the new manager is given work.
    "resume, and take a backup of one": () =>
      sendan("resume", "--all").then(() => sendan("backup", "fleet-0", "--wait")),
  };
  const rows = [];
  for (const [measure, step] of Object.entries(steps)) {
    const began = performance.now();
    await step();
    rows.push({ measure, value: `${((performance.now() - began) / 1000).toFixed(1)} s` });
  }
  await untilReady();
  const after = await servers();
  return [
    ...rows,
    { measure: "machines replaced", value: String(before.filter((id) => !after.includes(id)).length) },
    { measure: "a backup of the manager, on average", value: `${Math.round(bytes / files / 1024)} KiB` },
  ];
}
