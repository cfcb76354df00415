import { expect, test } from "vitest";
import { shortList } from "./words.js";

test.each([
  ["", ""],
  ["a b", "a, b"],
  ["a b c", "a, b, c"],
  ["a b c d", "a, b and 2 more"],
])("shortens %j, unless that would hide only one name", (names, text) => {
  expect(shortList(names.split(" "), 2)).toBe(text);
});
