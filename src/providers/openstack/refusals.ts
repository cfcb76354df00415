import { parseJson } from "../../json.js";
import { isRecord } from "../../kube/objects/merge-patch.js";
import { CloudError, type CloudErrorKind } from "../drivers.js";

/** By their type in the catalog. */
export const serviceNames = {
  identity: "Keystone",
  compute: "Nova",
  network: "Neutron",
  image: "Glance",
  "load-balancer": "Octavia",
  dns: "Designate",
  "block-storage": "Cinder",
} as const;
export type Service = keyof typeof serviceNames;

export interface Refused {
  service: Service;
  /** Such as `POST /servers`. */
  call: string;
  status: number;
  body: string;
  /** What was sent, and must not be repeated should the service echo it. */
  secrets?: string[];
}

/** No two services refuse alike: a full quota is 403 in Nova and Octavia, 409 in Neutron, and 413 in Designate. */
export function toCloudError({ service, call, status, body, secrets = [] }: Refused): CloudError {
  const said = redacted(errorText(body), secrets);
  const kind = /OverQuota|over_quota|quota (exceeded|has been met)|over the limit|exceeds? .*quota/i.test(said)
    ? "quota"
    : errorKind(status);
  const lacksRole = kind === "denied" && status === 403 && service === "load-balancer";
  const wayOut = lacksRole ? " The user may need the role load-balancer_member." : "";
  return new CloudError(kind, `${serviceNames[service]} answered ${call} with ${status}: ${said}${wayOut}`);
}

function errorKind(status: number): CloudErrorKind {
  if (status === 401 || status === 403) return "denied";
  if (status === 404) return "not-found";
  if (status === 409 || status === 412) return "conflict";
  return status >= 400 && status < 500 && status !== 408 && status !== 429 ? "invalid" : "unavailable";
}

/** The explanation in an error's body, wherever the service puts it. A proxy in between answers in HTML. */
function errorText(body: string): string {
  const within = (value: unknown, depth: number): string[] => {
    if (depth === 0 || !(isRecord(value) || Array.isArray(value))) return [];
    const { type, message, faultstring } = value as Record<string, unknown>;
    const own = [type, message, faultstring].filter((part): part is string => typeof part === "string" && part !== "");
    return [...own, ...Object.values(value).flatMap((part) => within(part, depth - 1))];
  };
  const parsed = parseJson(body);
  return parsed === undefined ? body.replace(/<[^<>]*>/g, " ") : within(parsed, 4).join(": ");
}

/** Nova repeats a value that it rejects, and user data holds a cluster's keys. An echo that is cut short is caught too. */
export function redacted(text: string, secrets: string[] = []): string {
  const clean = secrets
    .filter(Boolean)
    .reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text)
    .replace(/[A-Za-z0-9+/]{48,}=*/g, "[redacted]")
    .replace(/\s+/g, " ")
    .trim();
  return clean.length > 400 ? `${clean.slice(0, 400)}...` : clean || "(no explanation)";
}

/** For `.catch()`: an error of one of these kinds becomes `undefined`. */
export function tolerate(...kinds: CloudErrorKind[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof CloudError && kinds.includes(error.kind)) return undefined;
    throw error;
  };
}
