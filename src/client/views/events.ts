import { type Cluster, Clusters } from "../../api/cluster.js";
import { clusterSelector } from "../../api/names.js";
import type { Selection } from "../../kube/client/client.js";
import type { Event } from "../../kube/objects/kinds.js";
import type { EventView } from "./model.js";

/** Selects the Events of a cluster's parts, and those of the Cluster itself, which lacks the parts' label. */
export function eventSelections({ metadata }: Cluster): Selection[] {
  const fields = `involvedObject.kind=${Clusters.kind},involvedObject.name=${metadata.name}`;
  return [clusterSelector(metadata), { namespace: metadata.namespace, fields }];
}

const shownEvents = 50;

/** Newest first. */
export function eventViews(events: Event[]): EventView[] {
  const views = events.map(({ metadata, eventTime, lastTimestamp, type, involvedObject, message, reason }) => ({
    id: metadata.name,
    at: eventTime ?? lastTimestamp ?? String(metadata.creationTimestamp),
    warning: type === "Warning",
    about: involvedObject.name ?? "",
    reason: reason ?? "",
    message: message ?? "",
  }));
  const distinct = [...new Map(views.map((view) => [view.id, view])).values()];
  return distinct.sort((a, b) => Date.parse(b.at) - Date.parse(a.at)).slice(0, shownEvents);
}
