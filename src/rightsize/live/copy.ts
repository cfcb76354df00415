import type { Ingress, Secret, Service } from "../../kube/objects/kinds.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { isCollection, isMap, listAt, valueAt } from "../manifest/fields.js";

interface Destination {
  /** The namespace that the objects were written for, and the scratch one. */
  from: string;
  to: string;
  /** The host of `--url`, if the load comes in from outside. It must belong to no other Ingress. */
  host?: string;
}

/** Kinds that claim a host name, in Kubernetes and in the common gateways and meshes. */
const routing = /Ingress|Route(TCP|UDP)?$|Gateway|VirtualService|VirtualServer|HTTPProxy|Mapping|DNSEndpoint/;
/** What pods need, or are judged by, when they are made. */
const prerequisites = /^(LimitRange|ResourceQuota|ServiceAccount|Role|RoleBinding|Secret|ConfigMap|Service)$/;
const claimsAddress = /^(external-dns\.|metallb\.|service\.(beta\.)?kubernetes\.io\/.*(-ipv?[46]?|-eip-|-id$|-name$))/;

/**
 * Namespaced objects as they are deployed in a scratch namespace, in order. The copy must not take traffic, addresses
 * or volumes from the real thing, which may be running in the same cluster, nor call its Services.
 */
export function scratchCopy(objects: readonly KubeObject[], destination: Destination): KubeObject[] {
  const services = objects.filter(({ kind }) => kind === "Service").map(({ metadata }) => metadata.name);
  const rename = serviceRenamer(services, destination);
  const first = ({ kind = "" }: KubeObject) => Number(prerequisites.test(kind));
  return objects
    .flatMap((object) => makeHarmless(moved(object, destination.to, rename), destination, rename) ?? [])
    .sort((a, b) => first(b) - first(a));
}

/** The object without what a server added to it, as in a manifest that came from `kubectl get`. */
export function asWritten(object: KubeObject, namespace: string): KubeObject {
  const { name, labels, annotations } = object.metadata;
  const { status: _, ...rest } = object as KubeObject & { status?: unknown };
  return { ...rest, metadata: { name, namespace, labels, annotations } };
}

/** Whether any request from outside the cluster could reach these objects' pods. */
export function isExposed(objects: readonly KubeObject[]): boolean {
  const published = /"(type":"(NodePort|LoadBalancer)"|hostPort":|hostNetwork":true)/;
  return objects.some((object) => object.kind === "Ingress" || published.test(JSON.stringify(object)));
}

export function serves(rule: { host?: string }, host: string): boolean {
  return rule.host === host || rule.host === host.replace(/^[^.]+/, "*");
}

type Rename = (text: string) => string;

/** `db.shop` and `db.shop.svc.cluster.local` name the real Service. `db.shop.example.com` names something else. */
function serviceRenamer(services: readonly string[], { from, to }: Destination): Rename {
  const afterService = /(?<=(?<![\w-])([a-z0-9-]+)\.)[a-z0-9-]+(?=\.svc\b|(?![\w-]|\.\w))/g;
  const replace = (namespace: string, service: string) =>
    namespace === from && services.includes(service) ? to : namespace;
  return (text) => text.replace(afterService, replace);
}

function moved(object: KubeObject, namespace: string, rename: Rename): KubeObject {
  // Names of objects and images may look like a Service's, and must stay as they are.
  const renamed = (key: string, value: unknown) =>
    typeof value === "string" && !/^(image|host|name|\w+Name)$/.test(key) ? rename(value) : value;
  return JSON.parse(JSON.stringify(asWritten(object, namespace)), renamed);
}

function makeHarmless(object: KubeObject, destination: Destination, rename: Rename): KubeObject | undefined {
  const { kind = "" } = object;
  if (kind === "Ingress") return onlyFor(object as Ingress, destination.host);
  if (routing.test(kind)) return undefined;
  if (kind === "Service") unpublish(object as Service, destination.host !== undefined);
  if (kind === "Secret") renameIn(object as Secret, rename);

  const spec = valueAt(object, ["spec"]);
  if (kind === "CronJob" && isCollection(spec)) spec.suspend = true;
  if (kind === "PersistentVolumeClaim" && isCollection(spec)) {
    delete spec.volumeName;
    delete spec.selector;
  }
  for (const subject of kind === "RoleBinding" ? listAt(object, "subjects").filter(isMap) : []) {
    if (subject.namespace === destination.from) subject.namespace = destination.to;
  }
  return object;
}

function onlyFor(ingress: Ingress, host?: string): Ingress | undefined {
  const rules = host === undefined ? [] : (ingress.spec?.rules ?? []).filter((rule) => serves(rule, host));
  if (rules.length === 0) return undefined;
  const hosts = rules.map((rule) => rule.host);
  const tls = ingress.spec?.tls
    ?.map((entry) => ({ ...entry, hosts: entry.hosts?.filter((name) => hosts.includes(name)) }))
    .filter((entry) => entry.hosts?.length);
  dropAddressClaims(ingress);
  return { ...ingress, spec: { ingressClassName: ingress.spec?.ingressClassName, rules, tls } };
}

function unpublish(service: Service, reachedFromOutside: boolean): void {
  const { spec = {} } = service;
  dropAddressClaims(service);
  delete spec.externalIPs;
  delete spec.loadBalancerIP;
  delete spec.clusterIPs;
  if (spec.clusterIP !== "None") delete spec.clusterIP;
  if (reachedFromOutside || (spec.type !== "NodePort" && spec.type !== "LoadBalancer")) return;
  const { selector, sessionAffinity, publishNotReadyAddresses } = spec;
  const ports = spec.ports?.map(({ nodePort: _, ...port }) => port);
  service.spec = { selector, sessionAffinity, publishNotReadyAddresses, ports };
}

function dropAddressClaims({ metadata }: KubeObject): void {
  for (const key of Object.keys(metadata.annotations ?? {})) {
    if (claimsAddress.test(key)) delete metadata.annotations?.[key];
  }
}

/** Latin-1 maps bytes to characters one for one, so binary values come through unchanged. */
function renameIn({ data }: Secret, rename: Rename): void {
  for (const [key, value] of Object.entries(data ?? {})) {
    const text = Buffer.from(String(value), "base64").toString("latin1");
    if (data && rename(text) !== text) data[key] = Buffer.from(rename(text), "latin1").toString("base64");
  }
}
