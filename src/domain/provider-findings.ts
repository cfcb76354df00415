// What `sendan doctor` says of a Provider. The checks are the manager's, since only it has the credentials, and since
// the cloud must answer where the manager runs.
import type { Cluster } from "../api/cluster.js";
import type { Provider } from "../api/provider.js";
import type { Finding } from "../host/findings.js";
import { currentCondition } from "../kube/objects/conditions.js";
import { counted } from "../words.js";
import { hasReason } from "./reasons/index.js";

/** What a cloud lacks for one more cluster does not keep those that it has from working. */
export function providerFindings(provider: Provider, clusters: Cluster[]): Finding[] {
  const hasClusters = clusters.some(({ spec, status }) => spec.provider === provider.metadata.name && status?.founded);
  const name = `provider ${provider.metadata.name}`;
  const say = (status: Finding["status"], message: string): Finding => ({ name, status, message });
  const condition = currentCondition(provider);
  const {
    project,
    problems = [],
    images = [],
    flavors = [],
    zones = [],
    downZones,
    manualDns,
    domain,
  } = provider.status ?? {};
  const lacks = problems.map((problem) => say(hasClusters ? "warning" : "failed", problem));
  if (hasReason(condition, "Unfit") && lacks.length > 0) return lacks;
  // Its settings for machines are reported first, but the cloud has answered too.
  if (hasReason(condition, "BadSite")) return [say("failed", condition.message), ...lacks];
  if (condition.state === "stalled" || hasReason(condition, "Retrying")) return [say("failed", condition.message)];
  if (condition.state !== "ready") return [say("warning", `not checked yet: ${condition.message}. Run this again.`)];

  const offer = [counted(images.length, "image"), counted(flavors.length, "flavor"), counted(zones.length, "zone")];
  return [
    say("ok", `its credentials, services, networks and quota serve, in ${project}. It offers ${offer.join(", ")}`),
    ...(downZones ? [say("warning", `these zones are down, and get no machine: ${downZones.join(", ")}`)] : []),
    ...(manualDns ? [say("warning", `it has no dnsZone, so the records under ${domain} are yours to make`)] : []),
  ];
}
