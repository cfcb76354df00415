import fc from "fast-check";
import { expect, test } from "vitest";
import { keysOf } from "../../test/support/seal.js";
import { sealedPrefix } from "../api/guardrails.js";
import { holderOf, seal, sealKeys, sealRoles, unseal } from "./seal.js";

const keys = keysOf("control-plane");

test("any bytes open as they were, and what is sealed has the prefix, also in base64", () => {
  const property = fc.property(fc.uint8Array(), (bytes) => {
    const sealed = seal(keys, "worker", "use", Buffer.from(bytes));
    expect(unseal(keys, "use", sealed)).toEqual(Buffer.from(bytes));
    expect(btoa(sealed).startsWith(btoa(sealedPrefix))).toBe(true);
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  ["control-plane", ["control-plane", "ingress", "worker"]],
  ["ingress", ["ingress", "worker"]],
  ["worker", ["worker"]],
] as const)("a node of the role %s opens what is sealed for %j", (holder, roles: readonly string[]) => {
  expect(holderOf(keysOf(holder))).toBe(holder);
  for (const role of sealRoles) {
    const open = () => unseal(keysOf(holder), "use", seal(keys, role, "use", "hunter2")).toString();
    if (roles.includes(role)) expect(open()).toBe("hunter2");
    else expect(open).toThrow(`sealed for ${role} nodes`);
  }
});

test("a value gives the same text for one purpose, and nothing in common for another", () => {
  const [one, again, other] = ["one", "one", "other"].map((purpose) => seal(keys, "worker", purpose, "hunter2"));
  expect(again).toBe(one);
  const nonce = (sealed: string) => sealed.split(":")[2].slice(0, 16);
  expect(nonce(other)).not.toBe(nonce(one));
});

const sealed = seal(keys, "ingress", "use", "hunter2");

test.each([
  ["another cluster's keys", sealKeys({ joinTokens: "other" }), "use", sealed, "unable to authenticate"],
  ["another purpose", keys, "other", sealed, "unable to authenticate"],
  ["another role in the text", keys, "use", sealed.replace("ingress", "worker"), "unable to authenticate"],
  ["a text that is cut short", keys, "use", sealed.slice(0, -4), "unable to authenticate"],
  ["a text that is not sealed", keys, "use", "hunter2", "a value of use is not sealed"],
])("nothing opens with %s", (_, keys, purpose, text, message) => {
  expect(() => unseal(keys, purpose, text)).toThrow(message);
});
