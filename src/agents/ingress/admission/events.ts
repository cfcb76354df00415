import { createHash } from "node:crypto";
import type { Client } from "../../../kube/client/client.js";
import { ignore } from "../../../kube/client/transport.js";
import { Events, Ingresses } from "../../../kube/objects/kinds.js";
import { timestamp } from "../../../kube/objects/objects.js";
import { loggingQueue } from "../../runtime.js";
import type { Finding } from "./findings.js";

/** The API server drops an Event after an hour, and one that still holds is then written again. */
const rewriteMs = 5 * 60_000;

/** Keeps an Event for each finding. Its name follows from its text, so of all the nodes only the first writes it. */
export function eventWriter(client: Client): { report(findings: Finding[]): void; stop(): Promise<void> } {
  let current = new Map<string, Finding>();
  const queue = loggingQueue(async (eventName) => {
    const finding = current.get(eventName);
    if (!finding) return undefined;
    const { name, namespace, uid } = finding.ingress.metadata;
    const now = timestamp(Date.now());
    const event = {
      metadata: { name: eventName, namespace },
      involvedObject: { apiVersion: Ingresses.apiVersion, kind: Ingresses.kind, name, namespace, uid },
      ...{ type: "Warning", reason: finding.reason, message: finding.message },
      ...{ source: { component: "ingress" }, firstTimestamp: now, lastTimestamp: now },
    };
    // A namespace that is being deleted takes no Event.
    await client.create(Events, event).catch(ignore(403, 404, 409));
    return rewriteMs;
  });
  return {
    report(findings) {
      const known = current;
      current = new Map(findings.map((finding) => [nameEvent(finding), finding]));
      for (const name of current.keys()) if (!known.has(name)) queue.add(name);
    },
    stop: () => queue.stop(),
  };
}

function nameEvent({ ingress, message }: Finding): string {
  return `ingress.${createHash("sha256").update(`${ingress.metadata.uid} ${message}`).digest("hex").slice(0, 20)}`;
}
