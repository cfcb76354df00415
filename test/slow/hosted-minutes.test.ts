// A cluster whose control plane is pods loses every volume of its etcd.
import { expect, test } from "vitest";
import { eventually, openCluster, useOwnManager } from "../support/e2e.js";
import { createHost, createHosted, namespaceOnHost } from "../support/hosting.js";
import { startNoteWriter, untilRecovered } from "../support/restores.js";

useOwnManager();

test("it comes back by itself, and loses under a minute of writes", async () => {
  const host = await createHost("hotel", 1, ["1.33.4"]);
  const green = await createHosted("green", { etcd: 3 });
  await eventually("the first snapshot", async () => (await green.get()).status.archive?.oldest);
  const writer = startNoteWriter(green);
  await writer.untilMore(50);

  const [machines, { metadata }] = [await green.names(), await green.get()];
  const lost = ["pvc/data-etcd", "pod/etcd"].flatMap((kind) => [0, 1, 2].map((index) => `${kind}-${index}`));
  await host.kubectl(["delete", "--wait=false", "-n", await namespaceOnHost(green), ...lost]);
  await writer.ended;

  await untilRecovered(green, machines);
  await writer.expectRecovered(await openCluster("green"));
  expect((await green.get()).metadata.generation).toBe(metadata.generation);
});
