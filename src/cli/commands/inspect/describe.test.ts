import { expect, test } from "vitest";
import { Clusters } from "../../../api/cluster.js";
import { stalled, waiting } from "../../../domain/reasons/index.js";
import { conditionsFor, ready } from "../../../kube/objects/conditions.js";
import { description } from "./describe.js";

const now = Date.parse("2026-01-01T12:00:00Z");

function part(name, condition, spec, status = {}) {
  const object = { metadata: { name, namespace: "default", generation: 1 }, spec };
  return { ...object, status: { ...status, ...conditionsFor(condition, object, {}, now) } };
}

test("shows a cluster in the middle of an upgrade, with what each part waits for", () => {
  const fine = ready("fine");
  const machine = (name, condition, version, health, address, more = {}) =>
    part(
      name,
      condition,
      { pool: name.replace(/-\d+$/, ""), template: { version }, zone: "a", ...more },
      { health, address },
    );
  const pool = (name, condition, role) => part(name, condition, { role, replicas: 1, template: { version: "1.34.3" } });
  const event = (eventTime, type, reason, message) => ({
    metadata: { name: reason },
    eventTime,
    type,
    reason,
    message,
    involvedObject: { name: "shop-main-9" },
  });
  const installed = [
    { name: "overlay", ready: true },
    { name: "coredns", ready: false, message: "1 of 2 pods are ready" },
  ];
  const parts = {
    cluster: part(
      "shop",
      waiting("Rolling", "rolling shop-main"),
      Clusters.spec.parse({ version: "1.34.3", workers: [{ name: "main", flavor: "small" }] }),
      {
        version: "1.33.4",
        machines: "3/2",
        endpoints: { api: { address: "10.77.0.5", hostname: "api.shop.default.sendan.test" } },
        addons: { installed },
      },
    ),
    balancers: [
      part(
        "shop-api",
        fine,
        {},
        { address: "10.77.0.5", members: [{ healthy: true }, { healthy: true, draining: true }] },
      ),
    ],
    pools: [pool("shop-main", waiting("Rolling", "retiring shop-main-9"), "worker"), pool("shop-etcd", fine, "etcd")],
    machines: [
      machine("shop-main-10", fine, "1.34.3", "healthy", "10.77.1.12"),
      machine("shop-main-9", stalled("Budget", "a budget holds web"), "1.33.4", "healthy", "10.77.1.9", {
        retire: "old",
      }),
      machine("shop-etcd-1", fine, "1.34.3", "healthy", "10.77.1.2"),
    ],
    backups: [part("shop-1", fine, { reason: "upgrade" }, { version: "1.33.4", takenAt: "2026-01-01T11:55:00Z" })],
    events: [
      event("2026-01-01T11:59:00.002000Z", "Warning", "Budget", "a budget\nholds web"),
      event("2026-01-01T11:59:00.001000Z", "Normal", "Cordon", "cordoned it"),
    ],
  };
  expect(`\n${description(parts, now)}\n`).toMatchInlineSnapshot(`
    "
    … Cluster default/shop: 1.33.4 → 1.34.3, on local, 3/2 machines healthy
    │ Now: rolling shop-main
    ├─ Endpoints
    │  └─ api   10.77.0.5   api.shop.default.sendan.test
    ├─ Load balancers
    │  └─ ✓ shop-api   10.77.0.5   1/2 members serving
    ├─ Pools
    │  ├─ ✓ etcd            1/1 healthy   1 up to date   small
    │  │  └─ ✓ shop-etcd-1    healthy             1.34.3   10.77.1.2    zone a
    │  ├─ … control-plane   0/1 healthy   0 up to date   medium   not made yet
    │  ├─ … ingress         0/1 healthy   0 up to date   small    not made yet
    │  └─ … main            1/1 healthy   1 up to date   small    retiring shop-main-9
    │     ├─ ✗ shop-main-9    healthy, retiring   1.33.4   10.77.1.9    zone a   a budget holds web
    │     └─ ✓ shop-main-10   healthy             1.34.3   10.77.1.12   zone a
    ├─ Add-ons
    │  ├─ ✓ overlay
    │  └─ … coredns   1 of 2 pods are ready
    └─ Backups
       └─ ✓ shop-1   upgrade   1.33.4   5m ago   not checked yet

    Events
      1m ago   shop-main-9   Cordon   cordoned it
      1m ago   shop-main-9   Budget   Warning: a budget holds web
    "
  `);
});

test("a cluster that is paused says so, though it is Ready", () => {
  const cluster = part("shop", ready("4 machines"), Clusters.spec.parse({ version: "1.34.3", paused: true }));
  const none = { balancers: [], pools: [], machines: [], backups: [], events: [] };
  expect(description({ cluster, ...none }, now)).toMatch(/^! Cluster default\/shop: .*\n│ Paused: 4 machines\n/);
});
