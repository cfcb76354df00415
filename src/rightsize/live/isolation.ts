// A scratch copy has the real application's settings and passwords, so it must be kept from the real data.

import type { PodSpec, Volume } from "kubernetes-types/core/v1.js";
import type { NetworkPolicy, NetworkPolicyEgressRule } from "kubernetes-types/networking/v1.js";
import { InputError } from "../../errors.js";
import { type Named, type Secret, secretText } from "../../kube/objects/kinds.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { isCollection, valueAt } from "../manifest/fields.js";
import { findWorkloads } from "../workloads.js";

/** What the user lets a copy do all the same. */
export interface Allowances {
  /** Namespaces and address ranges that it may connect to, or `anywhere`. */
  egress: readonly string[];
  /** Kinds of custom resource that it includes. */
  kinds: readonly string[];
}

/** CoreDNS listens on 1053 in Sendan's clusters, and on 5353 in OpenShift's. */
const dnsPorts = [53, 1053, 5353].flatMap((port) => ["UDP", "TCP"].map((protocol) => ({ port, protocol })));
/** These start empty or cannot be written to. A claim is on a new volume. */
const ownVolume = /^(emptyDir|configMap|secret|projected|downwardAPI|image|persistentVolumeClaim|ephemeral)$/;

/** The copy's objects with a NetworkPolicy added, and the names of the shared volumes that were replaced. */
export function isolate(
  copy: readonly KubeObject[],
  namespace: string,
  allowed: Allowances,
): { objects: KubeObject[]; emptied: string[] } {
  const objects = copy.filter((object) => !isForOperator(object, allowed));
  const pods = objects.flatMap((object) => podSpecsIn(object).map((pod) => ({ name: object.metadata.name, pod })));
  const emptied = pods.flatMap(({ name, pod }) => emptySharedVolumes(pod).map((volume) => `${name}/${volume}`));
  if (allowed.egress.includes("anywhere")) return { objects, emptied };

  const onHostNetwork = pods.find(({ pod }) => pod.hostNetwork);
  if (onHostNetwork) {
    throw new InputError(
      `${onHostNetwork.name} is on its node's network, where nothing keeps a copy from real services. Use --live, or --allow-egress anywhere.`,
    );
  }
  const policy: Named<NetworkPolicy> = {
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name: "rightsize-fence", namespace },
    spec: {
      podSelector: {},
      policyTypes: ["Egress"],
      egress: [{ to: [{ podSelector: {} }] }, { ports: dnsPorts }, ...allowed.egress.map(ruleFor)],
    },
  };
  return { objects: [policy, ...objects.map(withoutEgressRules)], emptied };
}

/** An operator acts from outside the namespace: it may adopt a real database, and delete that with the copy. */
function isForOperator(object: KubeObject, { kinds }: Allowances): boolean {
  const { apiVersion = "", kind = "" } = object;
  const isCustom = /\..*\//.test(apiVersion) && !apiVersion.includes(".k8s.io/");
  const isNamed = kinds.some((named) => named.toLowerCase() === kind.toLowerCase());
  return isCustom && !isNamed && podSpecsIn(object).length === 0;
}

function podSpecsIn(object: KubeObject): PodSpec[] {
  return findWorkloads([object])
    .filter(({ operated }) => !operated)
    .flatMap(({ containers: [first] }) => (first ? (valueAt(object, first.path.slice(0, -2)) as PodSpec) : []));
}

/** A node mounts these itself, past any NetworkPolicy. Gives the names of those that it replaced. */
function emptySharedVolumes(pod: PodSpec): string[] {
  const mounts = [...pod.containers, ...(pod.initContainers ?? [])].flatMap(({ volumeMounts }) => volumeMounts ?? []);
  const isWritableAndShared = ({ name, ...sources }: Volume) =>
    Object.entries(sources).some(([type, source]) => !ownVolume.test(type) && !valueAt(source, ["readOnly"])) &&
    mounts.some((mount) => mount.name === name && !mount.readOnly);
  const names = pod.volumes?.filter(isWritableAndShared).map(({ name }) => name) ?? [];
  if (names.length > 0) {
    pod.volumes = pod.volumes?.map((volume) =>
      names.includes(volume.name) ? { name: volume.name, emptyDir: {} } : volume,
    );
  }
  return names;
}

function ruleFor(place: string): NetworkPolicyEgressRule {
  if (place.includes("/")) return { to: [{ ipBlock: { cidr: place } }] };
  return { to: [{ namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": place } } }] };
}

/** NetworkPolicies add up, so a rule that lets the real application reach its database would let the copy too. */
function withoutEgressRules(object: KubeObject): KubeObject {
  if (object.kind !== "NetworkPolicy") return object;
  const { spec } = object as Named<NetworkPolicy>;
  return { ...object, spec: { ...spec, egress: undefined } } as KubeObject;
}

const url = /\b[a-z][\w+]{0,20}:\/\/(?:[^\s/]{0,500}@)?([\w.-]+)/gi;
const keyForHost = /(host(name)?|addr(ess)?|server|broker|endpoint)s?$/i;

/** The hosts outside the copy that its settings plainly name. A program may well know of others. */
export function outsideHosts(copy: readonly KubeObject[], namespace: string): string[] {
  const hosts = copy.flatMap(settingsIn).flatMap(([key, value]) => {
    const inUrls = [...value.matchAll(url)].map(([, host = ""]) => host);
    return inUrls.length === 0 && keyForHost.test(key) ? (/^[\w.-]+(?=[:,]|\s*$)/.exec(value) ?? []) : inUrls;
  });
  // A name with no dot is looked up in the copy's own namespace.
  const isOutside = (host: string) => /^(?!127\.|0\.0\.0\.0$).+\./.test(host) && !host.split(".").includes(namespace);
  return [...new Set(hosts.filter(isOutside))];
}

function settingsIn(object: KubeObject): [key: string, value: string][] {
  const entriesAt = (key: string) => {
    const values = valueAt(object, [key]);
    return isCollection(values) ? Object.keys(values).map((name): [string, string] => [name, `${values[name]}`]) : [];
  };
  if (object.kind === "ConfigMap") return entriesAt("data");
  if (object.kind === "Secret") return [...Object.entries(secretText(object as Secret)), ...entriesAt("stringData")];
  if (object.kind === "Service") return [["host", `${valueAt(object, ["spec", "externalName"]) ?? ""}`]];
  return findWorkloads([object])
    .flatMap(({ containers }) => containers)
    .flatMap(({ env = {}, args = [] }) => [...Object.entries(env), ...args.map((arg): [string, string] => ["", arg])]);
}
