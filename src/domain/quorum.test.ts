import { expect, test } from "vitest";
import { etcdOf } from "../../test/support/decisions.js";
import { canLose, healthyLeader } from "./quorum.js";

test.each([
  ["L", false],
  ["Ll", false],
  ["lL", true],
  ["vL", true],
  ["vLv", true],
  ["xLv", true],
  ["vLx", false],
  ["vLxl", false],
  ["vLvx", true],
  ["vLvxx", false],
  ["xLvvx", true],
])("whether the members %s can lose their first: %s", (members, answer) => {
  const etcd = etcdOf(members);
  expect(canLose(etcd, etcd.members[0])).toBe(answer);
});

test("a leader that does not answer is no leader", () => {
  const etcd = etcdOf("vLv");
  expect(healthyLeader(etcd).id).toBe("m1");
  etcd.members[1].healthy = false;
  expect(healthyLeader(etcd)).toBeUndefined();
});
