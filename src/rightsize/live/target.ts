import { connect as secure } from "node:tls";
import type { ServicePort } from "kubernetes-types/core/v1.js";
import { Failure, InputError } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { forwardPort } from "../../kube/client/port-forward.js";
import { containersOf } from "../../kube/objects/containers.js";
import { type Pod, Pods, type Service, Services } from "../../kube/objects/kinds.js";
import type { LoadPlan } from "../../load/index.js";
import { type Backend, Forwarder } from "./forwarder.js";
import { isReady } from "./pods.js";

interface ServiceTarget {
  service: string;
  /** A name or a number. It may be left out if the Service has only one. */
  port?: string;
  path: string;
}

/** Where the load goes. */
export type LoadTarget = ServiceTarget | { url: string };

/** The way to a target, for the length of one load. */
export interface Route {
  address: Pick<LoadPlan, "url" | "connectTo">;
  /** Follows the pods as they come and go. */
  refresh(): Promise<void>;
  /** What went wrong on the way, which the load generator saw only as a closed connection. */
  lastError(): string | undefined;
  close(): Promise<void>;
}

/**
 * A Service is reached by port-forward. The API server's proxy would drop the Authorization header, tidy paths and
 * rewrite pages, and would have a log's paths sent to the API server with the user's credentials.
 */
export async function openRoute(client: Client, namespace: string, target: LoadTarget): Promise<Route> {
  if ("url" in target) return { address: target, async refresh() {}, lastError: () => undefined, async close() {} };
  const service = await client.get(Services, { namespace, name: target.service });
  if (!service) throw new InputError(`${namespace} has no Service ${target.service}. Check --service and -n.`);
  const port = choosePort(service, target);
  const backends = async () => {
    const pods = await client.list(Pods, { namespace, labels: service.spec?.selector });
    return pods.filter(isReady).flatMap((pod) => backendFor(client, pod, port) ?? []);
  };

  const ready = await backends();
  if (!ready[0]) {
    throw new Failure(
      `the Service ${target.service} has no ready pod with its port. Check its selector and targetPort.`,
    );
  }
  // A refusal here has a message. Under load it would be a count of errors.
  (await ready[0].connect()).on("error", () => {}).destroy();
  const forwarder = new Forwarder();
  forwarder.use(ready);
  return {
    address: { url: `http://${target.service}:${port.port}${target.path}`, connectTo: await forwarder.listen() },
    refresh: async () => forwarder.use(await backends()),
    lastError: () => forwarder.lastError,
    close: () => forwarder.close(),
  };
}

export function choosePort({ spec }: Service, { service, port }: ServiceTarget): ServicePort {
  if (Object.keys(spec?.selector ?? {}).length === 0) {
    throw new InputError(`the Service ${service} selects no pods. Name another, or give --url.`);
  }
  const ports = (spec?.ports ?? []).filter(({ protocol = "TCP" }) => protocol === "TCP");
  const named = (wanted: string) => ports.find((each) => each.name === wanted || String(each.port) === wanted);
  const found = port !== undefined ? named(port) : ports.length === 1 ? ports[0] : (named("http") ?? named("80"));
  if (found) return found;
  const choices = ports.map((each) => `--service ${service}:${each.name ?? each.port}`).join(" or ");
  throw new InputError(`the Service ${service} has no such TCP port, or several. Give ${choices || "--url"}.`);
}

function backendFor(
  { connection }: Client,
  pod: Pod,
  { port, targetPort, name, appProtocol }: ServicePort,
): Backend | undefined {
  const declared = containersOf(pod).flatMap(({ ports }) => ports ?? []);
  const number =
    typeof targetPort === "string"
      ? declared.find((each) => each.name === targetPort)?.containerPort
      : targetPort || port;
  if (number === undefined) return undefined;
  const speaksTls = (appProtocol ?? name)?.startsWith("https") || (port === 443 && appProtocol !== "http");
  return {
    name: `${pod.metadata.uid}`,
    async connect() {
      const socket = await forwardPort(connection, pod.metadata, number);
      // The API server has already vouched for the other end, whatever name is on the pod's certificate.
      return speaksTls ? secure({ socket, rejectUnauthorized: false }) : socket;
    },
  };
}
