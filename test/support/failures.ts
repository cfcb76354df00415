// What a failed test prints beside its error, so that the log alone shows the cause.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeEach } from "vitest";
import { Clusters } from "../../src/api/cluster.js";
import { messageOf } from "../../src/errors.js";
import type { Client } from "../../src/kube/client/client.js";
import { currentCondition } from "../../src/kube/objects/conditions.js";
import { Events } from "../../src/kube/objects/kinds.js";
import { sendan } from "./cli.js";

/** The first failures of a file tell the most, and later ones would push them out of a log. */
const reportsPerFile = 3;
const clustersPerReport = 5;

const hasFailedHook = (task) =>
  task.type === "suite" && (task.result?.errors?.length || task.tasks.some(hasFailedHook));

/**
 * Prints `report` after a test or a set-up of this file fails. Call it after the `afterAll` that stops what the report
 * looks at, since those hooks run in reverse.
 */
export function onFailurePrint(report: () => Promise<string>) {
  let printed = 0;
  const print = async () => {
    const text = printed++ < reportsPerFile && (await report().catch(messageOf));
    if (text) console.error(text);
  };
  beforeEach(({ onTestFailed }) => onTestFailed(print));
  // biome-ignore lint/correctness/noEmptyPattern: Vitest takes the first parameter for a list of fixtures.
  afterAll(({}, file) => (hasFailedHook(file) ? print() : undefined));
}

/** The last lines of what `read` gives, under a title. What cannot be read says why, and the report goes on. */
export async function section(title: string, read: () => string | Promise<string>, lines = 25) {
  const text = await Promise.resolve().then(read).catch(messageOf);
  const end = text.trimEnd().split("\n").slice(-lines);
  return text.trim() && [`--- ${title}`, ...end.map((line) => line.slice(0, 400)), ""].join("\n");
}

export const joined = async (sections) => (await Promise.all(sections)).join("");

/** The end of each log in a folder. */
export function logsIn(folder: string) {
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => /^(?!audit).*log$/.test(name)) : [];
  const lines = (name: string) => (/^(controllers\.)?log$/.test(name) ? 30 : 8);
  return joined(names.map((name) => section(name, () => readFileSync(join(folder, name), "utf8"), lines(name))));
}

export async function eventsIn(client: Client, fields?: string) {
  const timeOf = (event) => event.lastTimestamp ?? event.eventTime;
  return (await client.list(Events, { fields }))
    .map((event) => `${timeOf(event)} ${event.involvedObject.name} ${event.reason}: ${event.message}`)
    .sort()
    .join("\n");
}

/** The manager's clusters that a report has room for, those that are not Ready first. */
export async function clustersToReport(manager: Client) {
  const isReady = (cluster) => Number(currentCondition(cluster).state === "ready");
  const all = await manager.list(Clusters).catch(() => []);
  return all.sort((a, b) => isReady(a) - isReady(b)).slice(0, clustersPerReport);
}

/** `sendan describe` of those clusters, and the manager's Events. `env` tells the command where the manager is. */
export async function managerReport(manager: Client, env = {}) {
  const descriptions = (await clustersToReport(manager)).map(({ metadata: { name, namespace } }) => {
    const describe = async () => {
      const { stdout, stderr } = await sendan(["describe", name, "-n", namespace], { env });
      return stdout + stderr;
    };
    return section(`sendan describe ${name} -n ${namespace}`, describe, 120);
  });
  return joined([...descriptions, section("the manager's Events", () => eventsIn(manager), 40)]);
}
