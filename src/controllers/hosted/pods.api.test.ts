import { expect, onTestFinished, test } from "vitest";
import { startApiServer } from "../../../test/support/api-server.js";
import { clusterWith, now } from "../../../test/support/decisions.js";
import { controlPlaneSettings } from "./plan.js";
import { apiDeployment, etcdStatefulSet } from "./pods.js";

test("a host's API server accepts every field of a hosted control plane's workloads", async () => {
  const { client, stop } = await startApiServer();
  onTestFinished(stop);
  const cluster = clusterWith({ controlPlane: { mode: "hosted", replicas: 2 }, etcd: { replicas: 3 } });
  const plane = controlPlaneSettings(cluster, { address: "203.0.113.5", hostname: "api.shop.default.sendan.test" });
  const fit = { version: "1.33.4", image: "image", flavor: { cores: 2, memoryMiB: 2048 }, expiresAt: now };
  for (const workload of [etcdStatefulSet(cluster, fit), apiDeployment(cluster, plane, fit)]) {
    const metadata = { ...workload.metadata, namespace: "default" };
    expect(await client.applyAny({ ...workload, metadata })).toMatchObject({ kind: workload.kind });
  }
});
