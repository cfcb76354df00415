import type { Happening } from "../../kube/client/store.js";
import type { Service } from "../../kube/objects/kinds.js";
import { namespacedName, type Ref } from "../../kube/objects/objects.js";
import { writable } from "./nodes.js";
import type { Scene } from "./scene.js";

export const serviceCalls = {
  reportService(scene: Scene, { metadata, status }: Service, event?: Happening): void {
    const stored = writable(scene).services?.[namespacedName(metadata)];
    if (!stored || stored.service.metadata.resourceVersion !== metadata.resourceVersion) return;
    stored.service = { ...stored.service, metadata: { ...metadata, resourceVersion: scene.newId("version") }, status };
    if (event) stored.events.push(event);
  },
};

/** What a cluster's user does: makes or changes a Service or, given no spec, deletes it. */
export function setService(scene: Scene, ref: Ref, spec?: Service["spec"]): void {
  const content = writable(scene);
  const metadata = { ...ref, resourceVersion: scene.newId("version") };
  const { [namespacedName(metadata)]: before, ...others } = content.services ?? {};
  const stored = { service: { ...before?.service, metadata, spec }, events: before?.events ?? [] };
  content.services = spec ? { ...others, [namespacedName(metadata)]: stored } : others;
}
