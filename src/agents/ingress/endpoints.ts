import { isIP } from "node:net";
import type { ServicePort } from "kubernetes-types/core/v1.js";
import type { IngressServiceBackend } from "kubernetes-types/networking/v1.js";
import type { EndpointSlice, Service } from "../../kube/objects/kinds.js";

export interface Endpoint {
  address: string;
  port: number;
  http2: boolean;
}

export function findPort(service: Service | undefined, wanted: IngressServiceBackend["port"]): ServicePort | undefined {
  return service?.spec?.ports?.find(
    ({ name, port, protocol = "TCP" }) =>
      protocol === "TCP" && (wanted?.name ? name === wanted.name : port === wanted?.number),
  );
}

/** Where requests for a Service's port go: to the ready endpoints or, failing those, to ones that serve as they end. */
export function usableEndpoints(
  wanted: IngressServiceBackend["port"],
  service: Service | undefined,
  slices: EndpointSlice[],
): Endpoint[] {
  const servicePort = findPort(service, wanted);
  if (!servicePort) return [];
  const http2 = ["kubernetes.io/h2c", "grpc"].includes(servicePort.appProtocol ?? "");
  const all = slices.flatMap(({ addressType, ports, endpoints }) => {
    // Such a name may spell a loopback or link-local address, which the API refuses in other slices.
    if (addressType === "FQDN") return [];
    const port = ports?.find(({ name = "" }) => name === (servicePort.name ?? ""))?.port ?? 0;
    // The API does not check a slice's port numbers, and nghttpx refuses all routes over one bad line.
    if (port < 1 || port > 65_535) return [];
    return (endpoints ?? []).flatMap(({ addresses: [address = ""], conditions = {} }) =>
      isIP(address) ? [{ address, port, ...conditions }] : [],
    );
  });
  const ready = all.filter(({ ready }) => ready !== false);
  const usable = ready.length > 0 ? ready : all.filter(({ serving, terminating }) => serving && terminating);
  // An endpoint that is moving between slices is in both.
  return [...new Map(usable.map(({ address, port }) => [`${address} ${port}`, { address, port, http2 }])).values()];
}
