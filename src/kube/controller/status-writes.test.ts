import { expect, test } from "vitest";
import { wallClock } from "../../time.js";
import { Nodes } from "../objects/kinds.js";
import { mergeStatusWrites } from "./status-writes.js";

function writer(refuse = (_) => false) {
  const sent = [];
  const writes = mergeStatusWrites(async (_, { name }, { status }) => {
    sent.push([name, status]);
    if (refuse(status)) throw new Error("refused");
    return { metadata: { name } };
  }, wallClock);
  return { sent, write: (name, status) => writes(Nodes, { name }, { metadata: {}, status }) };
}

test("patches of one moment share a write, unless they are of other objects or of the same field", async () => {
  const { sent, write } = writer();
  await Promise.all([write("a", { x: 1 }), write("b", { x: 1 }), write("a", { y: 2 }), write("a", { x: 3 })]);
  expect(sent.filter(([name]) => name === "a").map(([, status]) => status)).toEqual([{ x: 1, y: 2 }, { x: 3 }]);
  expect(sent).toContainEqual(["b", { x: 1 }]);
});

test("all who share a refused write hear of it, and the next one still goes", async () => {
  const { write } = writer(({ x }) => x === 1);
  const outcomes = await Promise.allSettled([write("a", { x: 1 }), write("a", { y: 2 }), write("a", { x: 3 })]);
  expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "rejected", "fulfilled"]);
  expect(outcomes.map(({ reason }) => reason?.message)).toEqual(["refused", "refused", undefined]);
});
