import { expect, test } from "vitest";
import { etcdOf, gist, now, readyNode, seenMachine } from "../../../test/support/decisions.js";
import { nextArrivalStep } from "./arrive.js";

const status = { joined: undefined, served: undefined, balancer: undefined };
const booting = { status, node: undefined };
const unmade = { ...booting, server: undefined };
const failed = (msAgo) => ({ ...booting, server: { state: "failed", tags: { created: String(now - msAgo) } } });
const elsewhere = { ...status, address: "9" };

test.each([
  ["worker", "with nothing", { ...unmade, port: undefined }, "reserve-address"],
  ["worker", "with an address", unmade, "create-server"],
  ["worker", "whose server has just failed", failed(1000), "ServerFailed"],
  ["worker", "whose server failed a while ago", failed(300_000), "delete-server"],
  ["worker", "with a server", booting, "allow-join"],
  ["worker", "that may join", { ...booting, join: { mayJoin: true } }, undefined],
  ["worker", "that asks for a certificate", { ...booting, join: { awaitsCertificate: true } }, "sign-certificates"],
  ["ingress", "with a Node", { status }, "record-join"],
  ["worker", "that has joined", { join: { mayJoin: true } }, "revoke-join"],
  ["worker", "that is Ready", { node: { ...readyNode, taints: ["sendan.dev/joining"] } }, "admit-node"],
  ["worker", "that has joined and lost its server", { server: undefined, node: undefined }, undefined],
  [
    "ingress",
    "that is not Ready",
    { status: { balancer: undefined }, node: { ...readyNode, ready: false } },
    undefined,
  ],
  ["ingress", "that is admitted", { status: { balancer: undefined } }, "enter-load-balancer"],
  ["control-plane", "with no API to join", { ...booting, unreachable: "no" }, "enter-load-balancer"],
  ["control-plane", "whose peers all drain", { ...booting, balancer: { allDraining: true } }, "enter-load-balancer"],
  ["etcd", "that founds", { ...unmade, spec: { founder: true }, etcd: etcdOf("") }, "create-server"],
  ["etcd", "with no leader to ask", { ...unmade, etcd: etcdOf("") }, "NoQuorum"],
  ["etcd", "that is no member", { ...unmade, status: elsewhere, etcd: etcdOf("L") }, "add-learner"],
  ["etcd", "that is listed as a learner", { ...unmade, etcd: etcdOf("lL") }, "create-server"],
  ["etcd", "that founds, and has booted", { ...booting, spec: { founder: true }, etcd: etcdOf("") }, "permit-etcd"],
  ["etcd", "that founded, and has lost its data", { spec: { founder: true }, etcd: etcdOf("") }, undefined],
  ["etcd", "that got its vote, and has lost its data", { ...booting, etcd: etcdOf("xLv") }, "Starting"],
  ["etcd", "that learns", { ...booting, etcd: etcdOf("lL") }, "promote-learner"],
  ["etcd", "that votes", { ...booting, etcd: etcdOf("vL") }, "record-join"],
  [
    "etcd",
    "that is restored while the old data is served",
    { status: { balancer: undefined }, etcd: etcdOf("L"), balancerLeadsToOldData: true },
    "Restoring",
  ],
])("a new %s machine %s", (role, _, seen, next) => {
  expect(gist(nextArrivalStep(seenMachine(role, seen)))).toBe(next);
});
