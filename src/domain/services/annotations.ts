// What a Service's annotations say about who may connect. Each cloud has its own words, and charts use them all.
import type { Service } from "../../kube/objects/kinds.js";

function cloudAnnotations({ metadata }: Service): { key: string; name: string; value: string }[] {
  return Object.entries(metadata.annotations ?? {})
    .map(([key, value]) => ({ key, name: key.toLowerCase(), value: value.trim().toLowerCase() }))
    .filter(({ name }) => /load-?balancer|^service\.(beta\.)?kubernetes\.io\//.test(name))
    .filter(({ value }) => !["", "false", "off"].includes(value));
}

export function isInternal(service: Service): boolean {
  return cloudAnnotations(service).some(
    ({ name, value }) =>
      /internal|private$|disable-public/.test(name) ||
      (/(type|scheme|network)$/.test(name) && ["internal", "intranet", "private"].includes(value)),
  );
}

/** The key of an annotation that limits clients in a way that only its own cloud knows. */
export function foreignFirewall(service: Service): string | undefined {
  const limiting = /security-groups$|(allow|deny)-rules|allowed-(ip|service|cidr)|firewall|\bacl\b|prefix-lists/;
  return cloudAnnotations(service).find(({ name }) => limiting.test(name) && !name.includes("manage-"))?.key;
}
