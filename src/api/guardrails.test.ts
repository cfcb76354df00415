import fc from "fast-check";
import { expect, test } from "vitest";
import { memberAccount } from "./guardrails.js";

const nameOf = (username: string) => memberAccount(username, "owner").name;

test("a plain name is kept, and names that look alike stay apart", () => {
  expect(nameOf("alice")).toBe("alice");
  const alike = ["a-b", "a.b", "A-b", "a@b", "a--b", nameOf("a@b"), "x".repeat(70), "x".repeat(71), "花子", "太郎"];
  expect(new Set(alike.map(nameOf)).size).toBe(alike.length);
});

test("nobody is given the account that every namespace has", () => {
  expect(nameOf("default")).not.toBe("default");
});

test("any name makes a valid name for a ServiceAccount", () => {
  const label = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";
  const usernames = fc.string({ unit: "grapheme-ascii", minLength: 1, maxLength: 512, size: "max" });
  const isValid = (username: string) => new RegExp(`^${label}(\\.${label})?$`).test(nameOf(username));
  fc.assert(fc.property(usernames, isValid), { seed: 1 });
});
