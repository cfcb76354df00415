import { expect, test } from "vitest";
import { refOf } from "../kube/objects/objects.js";
import { emptyLedger, nextLedger, revocationsSince } from "./token-ledger.js";

const objects = (uids: object) => Object.entries(uids).map(([key, uid]) => ({ metadata: { ...refOf(key), uid } }));
const seen = (secrets: object) => ({
  allAccounts: objects({ "shop/ci": "1", "sendan-owners/alice": "2" }),
  tokenSecrets: objects(secrets),
});
const fresh = expect.stringMatching(/^[\da-f-]{36}$/);

test("an account keeps its present UID, and a person's or a deleted one gets a new one", () => {
  const { uidAfter } = revocationsSince(nextLedger(emptyLedger, seen({}), 0, 0), 0);
  expect(["shop/ci", "shop/gone", "sendan-owners/alice"].map(uidAfter)).toEqual(["1", fresh, fresh]);
});

test("without a ledger, only people and the administrator lose their tokens", () => {
  const accounts = ["kube-system/coredns", "kube-system/sendan-admin", "sendan-viewers/vera"];
  expect(accounts.map(revocationsSince(undefined, 0).uidAfter)).toEqual([undefined, fresh, fresh]);
});

test("a token's Secret that was deleted or made again is left out of older backups, while there are any", () => {
  const first = nextLedger(emptyLedger, seen({ "shop/a": "1", "shop/b": "2", "shop/c": "3" }), 100, 0);
  const left = seen({ "shop/a": "1", "shop/b": "4" });
  const second = nextLedger(first, left, 200, 0);
  expect(nextLedger(second, left, 300, 0)).toEqual(second);
  expect([150, 250].map((at) => revocationsSince(second, at).secrets)).toEqual([["shop/b", "shop/c"], []]);
  expect(nextLedger(second, left, 300, 250).revoked).toEqual({});
});
