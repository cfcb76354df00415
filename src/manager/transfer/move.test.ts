import { expect, test } from "vitest";
import { whyCannotMove } from "./move.js";

const server = "https://new";

test.each([
  ["goes to a new manager", {}, { id: "b" }, undefined],
  ["is taken up again before the old one was fenced", {}, { id: "a", arrivingFrom: "ops" }, undefined],
  ["is taken up again half-way", { movedTo: server }, { id: "a", arrivingFrom: "ops", isInUse: true }, undefined],
  ["needs a manager there", {}, {}, "sendan install"],
  ["is not made twice", { movedTo: server }, { id: "a", isInUse: true }, "already has this fleet"],
  ["does not go to a second manager", { movedTo: "https://other" }, { id: "b" }, "has moved to https://other"],
  ["does not merge two fleets", {}, { id: "b", isInUse: true }, "fleet of its own"],
  ["does not cross another move", {}, { id: "b", arrivingFrom: "ops" }, "fleet of its own"],
  ["does not go back onto stale copies", {}, { id: "a", movedTo: "https://old", isInUse: true }, "fleet of its own"],
  ["does not pass on half a fleet", { arrivingFrom: "ops" }, { id: "b" }, "not finished"],
])("a move %s", (_, source, target, refusal) => {
  const answer = whyCannotMove({ id: "a", ...source }, { server, isInUse: false, ...target });
  expect(answer).toEqual(refusal && expect.stringContaining(refusal));
});
