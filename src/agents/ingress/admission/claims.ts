// Who has which name, kept in a ConfigMap so that all nodes agree, and new ones know.
import type { KubeObject } from "../../../kube/objects/objects.js";

export const claimsConfigMap = { namespace: "kube-system", name: "ingress-hosts" };

/** Each maps a name to a namespace. */
export interface Claims {
  hosts: Map<string, string>;
  /** Wildcard names in certificates, under which several namespaces may have hosts. */
  certificates: Map<string, string>;
}

type ClaimsData = Record<keyof Claims, string>;

/** A line is a namespace, a space and a name. */
export function readClaims(configMap?: KubeObject & { data?: Partial<ClaimsData> }): Claims {
  const parse = (text = ""): Map<string, string> =>
    new Map([...text.matchAll(/^(\S+) (\S*)$/gm)].map(([, namespace = "", name = ""]) => [name, namespace]));
  return { hosts: parse(configMap?.data?.hosts), certificates: parse(configMap?.data?.certificates) };
}

export function claimsData({ hosts, certificates }: Claims): ClaimsData {
  const format = (claims: Map<string, string>): string =>
    [...claims]
      .map(([name, namespace]) => `${namespace} ${name}\n`)
      .sort()
      .join("");
  return { hosts: format(hosts), certificates: format(certificates) };
}
