import type { Labels } from "../../kube/objects/objects.js";
import type { Server } from "../../providers/drivers.js";

/** Where the cloud has put a server, as its Node's labels. A zone's name may hold what a label's value cannot. */
export function topologyLabels(server: Server | undefined): Labels {
  const { region, zone } = server?.identity ?? {};
  const known = Object.entries({ region, zone }).flatMap(([key, name = ""]) => {
    const value = name
      .replace(/[^\w.-]/g, "-")
      .slice(0, 63)
      .replace(/^[_.-]+|[_.-]+$/g, "");
    return value ? [[`topology.kubernetes.io/${key}`, value]] : [];
  });
  return Object.fromEntries(known);
}
