import { expect, test } from "vitest";
import { existence, indexBy, startWatches, watch } from "./watches.js";

/** A store of one kind. `set` with no spec removes the object. */
function storeWith(specs = {}) {
  const objects = new Map(Object.entries(specs).map(([name, spec]) => [name, { metadata: { name }, spec }]));
  const listeners = [];
  return {
    list: () => [...objects.values()],
    onChange: (_, listener) => listeners.push(listener),
    set(name, spec = undefined) {
      const before = objects.get(name);
      const object = spec ? { metadata: { name }, spec } : before;
      objects.set(name, object);
      for (const listener of listeners) listener(object, { before, gone: !spec });
    },
  };
}

test.each([
  ["any change", {}, "made sized moved gone"],
  ["some fields", { fields: ({ spec }) => spec.size }, "made sized gone"],
  ["existence", { fields: existence }, "made gone"],
  ["some objects", { only: ({ spec }) => spec.zone === "b" }, "moved gone"],
])("a watch of %s", (_, rule, woken) => {
  const store = storeWith();
  const changes = { made: { size: 1 }, sized: { size: 2 }, moved: { size: 2, zone: "b" }, gone: undefined };
  let keys = [];
  startWatches([watch({}, { ...rule, wakes: () => ({ name: "owner" }) })], store, (key) => keys.push(key));
  const wakers = Object.keys(changes).filter((change) => {
    keys = [];
    store.set("it", changes[change]);
    return keys.join() === "owner";
  });
  expect(wakers.join(" ")).toBe(woken);
});

test("an index follows objects that come, change their value and go", () => {
  const store = storeWith({ old: { zone: "a" }, nowhere: {} });
  const inZone = indexBy(store, {}, ({ spec }) => spec.zone);
  const zones = () => ["a", "b", undefined].map((zone) => inZone(zone).map(({ metadata }) => metadata.name));
  store.set("new", { zone: "a" });
  expect(zones()).toEqual([["old", "new"], [], []]);
  store.set("old", { zone: "b" });
  store.set("new");
  expect(zones()).toEqual([[], ["old"], []]);
});
