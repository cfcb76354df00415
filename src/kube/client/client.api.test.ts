import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { type ApiServer, startApiServer } from "../../../test/support/api-server.js";
import { startProxy } from "../../../test/support/proxy.js";
import { pause, waitFor } from "../../time.js";
import { whileLeading } from "../controller/election.js";
import { ConfigMaps, Leases, Namespaces } from "../objects/kinds.js";
import { Client } from "./client.js";
import { Informer } from "./informer.js";
import { CachedStore } from "./store.js";
import { ApiError } from "./transport.js";

let server: ApiServer;
let client: Client;
beforeAll(async () => {
  server = await startApiServer();
  client = server.client;
});
afterAll(() => server?.stop());

let tests = 0;

/** A namespace of the test's own, and a second client that reaches the server through a proxy. */
async function setUp() {
  const namespace = `test-${++tests}`;
  await client.create(Namespaces, { metadata: { name: namespace } });
  const proxy = await startProxy(server.connection.server);
  const proxied = new Client({ ...server.connection, server: proxy.url });
  const ended = new AbortController();
  onTestFinished(async () => {
    ended.abort();
    await proxied.close();
    await proxy.stop();
  });
  const ref = (name) => ({ name, namespace });
  const put = (name, labels = {}, data = {}) => client.apply(ConfigMaps, { metadata: { ...ref(name), labels }, data });
  const inform = async (options = {}, kind = ConfigMaps) => {
    const [changes, errors] = [[], []];
    const informer = new Informer(proxied, kind, { namespace, onError: (error) => errors.push(error), ...options });
    informer.onChange(({ metadata }, { before, gone }) =>
      changes.push(`${gone ? "-" : before ? "~" : "+"}${metadata.name}`),
    );
    await informer.start(ended.signal).synced();
    return { informer, changes, errors };
  };
  return { namespace, proxy, proxied, signal: ended.signal, ref, put, inform };
}

const names = (objects) => objects.map(({ metadata }) => metadata.name).sort();

describe("the client", () => {
  test("lists past the end of a page, and by label", async () => {
    const { namespace, put } = await setUp();
    for (let batch = 0; batch < 26; batch++) {
      await Promise.all(Array.from({ length: 20 }, (_, index) => put(`c-${batch}-${index}`, { batch: `${batch}` })));
    }
    const all = await client.list(ConfigMaps, { namespace });
    expect([all.length, new Set(names(all)).size]).toEqual([520, 520]);
    expect(all[519]).toMatchObject({ apiVersion: "v1", kind: "ConfigMap" });
    expect(await client.list(ConfigMaps, { namespace, labels: { batch: "3" } })).toHaveLength(20);
  });

  test("gives the server's refusals with their code and causes", async () => {
    const { ref, put } = await setUp();
    const first = await put("a");
    await put("a", { newer: "yes" });
    await expect(client.create(ConfigMaps, { metadata: ref("a") })).rejects.toMatchObject({ code: 409 });
    await expect(client.replace(ConfigMaps, first)).rejects.toMatchObject({ code: 409 });
    await expect(client.delete(ConfigMaps, { ...ref("a"), uid: "another" })).rejects.toMatchObject({ code: 409 });
    await expect(client.create(ConfigMaps, { metadata: ref("b"), date: {} })).rejects.toThrow('unknown field "date"');
    const invalid = { code: 422, causes: [{ field: "metadata.name" }] };
    await expect(client.create(ConfigMaps, { metadata: ref("Not Valid") })).rejects.toMatchObject(invalid);
    await expect(client.discover({ apiVersion: "no.test/v1", kind: "Thing" })).rejects.toBeInstanceOf(ApiError);
  });

  test("takes a missing object as an answer, and a name as only a name", async () => {
    const { ref, put } = await setUp();
    await put("a");
    expect(await client.get(ConfigMaps, ref("a?watch=false"))).toBeUndefined();
    expect(await client.delete(ConfigMaps, ref("none"))).toBeUndefined();
  });

  test("apply removes what it set before, keeps what others set, and a dry run stores nothing", async () => {
    const { namespace, ref, put } = await setUp();
    await put("a", {}, { ours: "1", dropped: "1" });
    await client.patch(ConfigMaps, ref("a"), { data: { theirs: "1", ours: "2" } });
    expect((await put("a", {}, { ours: "3" })).data).toEqual({ ours: "3", theirs: "1" });
    await client.applyAny(
      { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "b" } },
      { namespace, dryRun: true },
    );
    await client.delete(ConfigMaps, ref("a"), { dryRun: true });
    expect(names(await client.list(ConfigMaps, { namespace }))).toEqual(["a"]);
  });

  test("reuses its connections", async () => {
    const { proxied, proxy } = await setUp();
    for (let call = 0; call < 30; call++) await proxied.text({ path: "/version" });
    expect(proxy.connections()).toBeLessThan(10);
  });

  test("ends a call at its deadline, before or after the handshake, and then recovers", async () => {
    const { proxied, proxy } = await setUp();
    const call = (timeoutMs) => proxied.text({ path: "/version", timeoutMs });
    await call();
    proxy.set("silent");
    for (let attempt = 0; attempt < 2; attempt++) {
      await expect(call(200)).rejects.toThrow(`cannot reach ${proxy.url}: no answer in 0.2 s`);
    }
    proxy.set("passing");
    expect(await waitFor("an answer", () => call(1000))).toContain("gitVersion");
  });

  test("uses a key that was renewed after its certificate", async () => {
    const good = await server.connection.credentials();
    let credentials = { ...good, key: "half written" };
    const renewed = new Client({ ...server.connection, credentials: () => credentials });
    onTestFinished(() => renewed.close());
    await expect(renewed.list(Namespaces)).rejects.toThrow("cannot reach");
    credentials = good;
    expect(names(await renewed.list(Namespaces))).toContain("default");
  });

  test("refuses a server that its CA did not sign", async () => {
    const trusting = new Client({ server: server.connection.server, credentials: () => ({}) });
    await expect(trusting.text({ path: "/version" })).rejects.toThrow(/certificate/);
    await trusting.close();
  });
});

describe("an informer", () => {
  test("reports each change once, and keeps its index current", async () => {
    const { ref, put, inform } = await setUp();
    await put("a", { team: "x" });
    const { informer, changes } = await inform();
    const team = (name) => names(informer.list({ labels: { team: name } }));
    expect(team("x")).toEqual(["a"]);
    await put("b", { team: "x" });
    await put("c", { team: "x" });
    await put("a", { team: "y" });
    await client.delete(ConfigMaps, ref("c"));
    await waitFor("the deletion", () => changes.includes("-c"));
    expect([changes, team("x"), team("y")]).toEqual([["+a", "+b", "+c", "~a", "-c"], ["b"], ["a"]]);
  });

  test.each([
    ["resumes a watch that went silent from its last version", "silent"],
    ["resumes after a reset from its last version", "refusing"],
  ])("%s", async (_, fault) => {
    const { proxy, ref, put, inform } = await setUp();
    const { informer, changes, errors } = await inform({ watchSeconds: 1 });
    await put("a");
    await waitFor("the watch", () => changes.includes("+a"));
    proxy.set(fault);
    await put("brief");
    await client.delete(ConfigMaps, ref("brief"));
    await waitFor("the fault to be noticed", () => errors.length > 0);
    proxy.set("passing");
    // A new list would never have seen this object.
    await waitFor("what was missed", () => changes.includes("-brief"));
    expect([changes, informer.error]).toEqual([["+a", "+brief", "-brief"], undefined]);
  });

  test("lists again after 410 Gone, and reports only the differences", async () => {
    const { proxy, ref, inform } = await setUp();
    const Things = { apiVersion: "sendan.test/v1", kind: "Thing", plural: "things", namespaced: true };
    const define = (properties) => {
      const version = {
        name: "v1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", properties } },
      };
      return client.applyAny({
        apiVersion: "apiextensions.k8s.io/v1",
        kind: "CustomResourceDefinition",
        metadata: { name: "things.sendan.test" },
        spec: {
          group: "sendan.test",
          scope: "Namespaced",
          names: { kind: "Thing", plural: "things" },
          versions: [version],
        },
      });
    };
    const put = (name, fields = {}) => waitFor(name, () => client.apply(Things, { metadata: ref(name), ...fields }));
    await define({});
    for (const name of ["changed", "deleted", "same"]) await put(name);
    const { changes, errors } = await inform({}, Things);
    proxy.set("refusing");
    await waitFor("the reset", () => errors.length > 0);
    await Promise.all([put("added"), client.delete(Things, ref("deleted"))]);
    // With a new definition, the server starts the kind's history afresh.
    await define({ size: { type: "integer" } });
    await put("changed", { size: 1 });
    proxy.set("passing");
    await waitFor("the new list", () => changes.length >= 6);
    await put("last");
    await waitFor("the new watch", () => changes.includes("+last"));
    expect(errors.map(({ code }) => code)).toContain(410);
    expect(changes.slice(3)).toEqual(["-deleted", "+added", "~changed", "+last"]);
  });

  test("keeps a write that is newer than the list under way", async () => {
    const { namespace, proxied, signal, ref, put } = await setUp();
    const informer = new Informer(proxied, ConfigMaps, { namespace });
    const snapshot = proxied.snapshot.bind(proxied);
    vi.spyOn(proxied, "watch").mockImplementation(() => pause(60_000, signal));
    vi.spyOn(proxied, "snapshot").mockImplementation(async (...call) => {
      const list = await snapshot(...call);
      informer.written(await put("late"));
      return list;
    });
    await informer.start(signal).synced();
    expect(informer.get(ref("late"))).toBeDefined();
  });

  test("takes turns with its client's others while the server is away, and all resume together", async () => {
    const [one, many] = [await setUp(), await setUp()];
    await one.inform();
    const all = await Promise.all(Array.from({ length: 20 }, () => many.inform()));
    const before = many.proxy.connections();
    for (const { proxy } of [one, many]) proxy.set("refusing");
    await waitFor("a lone informer to try 20 times", () => one.proxy.connections() > 20);
    expect(many.proxy.connections() - before).toBeLessThan(80);
    many.proxy.set("passing");
    await many.put("a");
    await waitFor("every watch", () => all.every(({ changes }) => changes.includes("+a")));
  });

  test("shares a signal with many others, without a warning", async () => {
    const { put, inform } = await setUp();
    const warned = vi.fn();
    process.on("warning", warned);
    onTestFinished(() => void process.off("warning", warned));
    const all = await Promise.all(Array.from({ length: 15 }, () => inform()));
    await put("a");
    await waitFor("every watch", () => all.every(({ changes }) => changes.includes("+a")));
    expect(warned).not.toHaveBeenCalled();
    process.emitWarning("staged by a test");
    await waitFor("a warning to be heard", () => warned.mock.calls.length > 0);
  });
});

test("a store reads its own writes at once, and the watch that catches up does not undo them", async () => {
  const { proxied, signal, ref, put } = await setUp();
  let release = () => {};
  const released = new Promise((resolve) => (release = resolve));
  const watch = proxied.watch.bind(proxied);
  vi.spyOn(proxied, "watch").mockImplementation((...call) => released.then(() => watch(...call)));
  const store = new CachedStore(proxied, [ConfigMaps], () => {});
  await store.start(signal);
  const seen = [];
  store.onChange(ConfigMaps, ({ metadata, data }, { gone }) =>
    seen.push(`${metadata.name} ${gone ? "gone" : data?.n}`),
  );

  await store.create(ConfigMaps, { metadata: ref("a"), data: { n: "1" } });
  await store.patch(ConfigMaps, ref("a"), { data: { n: "2" } });
  await store.delete(ConfigMaps, await store.create(ConfigMaps, { metadata: ref("b"), data: { n: "1" } }));
  expect([store.get(ConfigMaps, ref("a")).data.n, store.get(ConfigMaps, ref("b"))]).toEqual(["2", undefined]);

  release();
  await put("b", {}, { n: "new" });
  await waitFor("the watch", () => seen.includes("b new"));
  expect(seen).toEqual(["a 1", "a 2", "b 1", "b gone", "b new"]);
});

describe("leader election", () => {
  /** Runs a candidate that notes when its term starts and ends. */
  function stand(log, identity, through, lease, leaseSeconds) {
    const stop = new AbortController();
    const done = whileLeading({ client: through, lease, identity, leaseSeconds }, stop.signal, async (leading) => {
      log.push(`${identity} leads`);
      await new Promise((resolve) => (leading.aborted ? resolve() : leading.addEventListener("abort", resolve)));
      log.push(`${identity} stops`);
    });
    const quit = () => {
      stop.abort();
      return done;
    };
    onTestFinished(quit);
    return { quit, done };
  }

  test("one of several leads, renews, and hands over at once when it quits", async () => {
    const lease = (await setUp()).ref("leader");
    const log = [];
    const candidates = Object.fromEntries([..."abc"].map((name) => [name, stand(log, name, client, lease, 12)]));
    const { spec } = await waitFor("a renewal", async () => {
      const held = await client.get(Leases, lease);
      return held.spec.renewTime !== held.spec.acquireTime && held;
    });
    const first = spec.holderIdentity;
    expect(log).toEqual([`${first} leads`]);
    await candidates[first].quit();
    expect((await client.get(Leases, lease)).spec.holderIdentity).not.toBe(first);
    await waitFor("a new leader", () => log.length === 3);
    expect(log).toEqual([`${first} leads`, `${first} stops`, expect.stringMatching(/leads/)]);
  });

  test("a leader that is cut off stops before another starts", async () => {
    const { proxy, proxied, ref } = await setUp();
    const log = [];
    const cutOff = stand(log, "a", proxied, ref("leader"), 3);
    await waitFor("a leader", () => log.length > 0);
    proxy.set("silent");
    stand(log, "b", client, ref("leader"), 3);
    await waitFor("the takeover", () => log.includes("b leads"));
    expect(log.slice(0, 3)).toEqual(["a leads", "a stops", "b leads"]);
    await cutOff.done;
  });

  test("a reply that comes late does not lengthen a term", async () => {
    const { proxied, ref } = await setUp();
    const create = proxied.create.bind(proxied);
    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, "now");
    onTestFinished(() => clock.mockRestore());
    // The reply takes all but a second of a term of 40. A term that began with the reply would be renewed for ever.
    vi.spyOn(proxied, "create").mockImplementation(async (...call) => {
      const lease = await create(...call);
      clock.mockImplementation(() => now() + 39_000);
      return lease;
    });
    const log = [];
    stand(log, "a", proxied, ref("leader"), 60);
    await expect.poll(() => log, { timeout: 60_000 }).toEqual(["a leads", "a stops"]);
  });
});
