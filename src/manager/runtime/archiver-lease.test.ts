import { expect, test } from "vitest";
import { MemoryApi } from "../../../test/simulation/api.js";
import { Clusters } from "../../api/cluster.js";
import { Providers } from "../../api/provider.js";
import { watchArchiver } from "./archiver-lease.js";

const renewed = "2026-03-01T12:00:00Z";
const silent = { problem: "the manager's archiver is not running", newest: renewed };
const times = (count: number, answer: string | Error) => Array(count).fill(answer);

/** What a cluster with this status says of its archive, after these answers about the Lease. */
async function reportAfter(answers: (string | Error)[], status = {}) {
  const api = new MemoryApi(Date.now);
  api.create(Providers, { metadata: { name: "local" }, spec: { backups: { directory: "/backups" } } });
  const { metadata } = api.create(Clusters, { metadata: { name: "shop" }, spec: { provider: "local" } });
  api.patch(Clusters, metadata, { status: { founded: true, archive: {}, ...status } }, "status");
  const done = new AbortController();
  const get = async () => {
    const renewTime = answers.shift() ?? done.abort();
    if (renewTime instanceof Error) throw renewTime;
    return { spec: { renewTime } };
  };
  const store = {
    client: { get },
    get: api.get.bind(api),
    list: api.list.bind(api),
    patch: api.patch.bind(api),
    record() {},
  };
  await watchArchiver({ store, shard: "default", holds: () => true, onError() {}, everyMs: 0 }, done.signal);
  return api.get(Clusters, metadata).status.archive;
}

test("each cluster says when its archiver has been silent for a minute, and since when", async () => {
  expect(await reportAfter(times(6, renewed))).toEqual({});
  expect(await reportAfter(times(7, renewed))).toEqual(silent);
});

test("an outage of the manager's API does not count as its silence", async () => {
  expect(await reportAfter([...times(5, renewed), new Error("away"), ...times(5, renewed)])).toEqual({});
});

test("a cluster that was behind already stays as far behind, and one that sleeps misses nothing", async () => {
  const archive = { problem: "the store refuses", newest: "2026-03-01T09:00:00Z" };
  expect(await reportAfter(times(7, renewed), { archive })).toEqual({ ...silent, newest: archive.newest });
  expect(await reportAfter(times(7, renewed), { hosted: { asleep: true } })).toEqual({});
});
