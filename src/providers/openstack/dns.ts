import { CloudError, type DnsDriver, type DnsRecord, hasTags, type Tags } from "../drivers.js";
import type { Api } from "./api.js";
import { labelled, toLabel } from "./labels.js";
import { anyAge, type Layout } from "./layout.js";
import { batched } from "./pacing.js";

interface RecordSet {
  id: string;
  zone_id: string;
  name: string;
  description: string | null;
  records: string[];
  action: "CREATE" | "UPDATE" | "DELETE" | "NONE";
}

const longestDescription = 160;
const ttlSeconds = 300;

/** A record's ID is its path in Designate, so records are still found and deleted after the Provider's zone changes. */
const recordId = ({ zone_id, id }: RecordSet): string => `${zone_id}/recordsets/${id}`;

/** Shortens the key `installation`. Otherwise the tags of a Service's record would not fit in a description. */
export function recordLabel({ installation, ...others }: Tags): string {
  return toLabel({ ...(installation && { i: installation }), ...others });
}

/** Records of the first release spell the key out. */
export function recordTags({ i, ...others }: Tags): Tags {
  return { ...(i && { installation: i }), ...others };
}

const noZone = (name: string): CloudError =>
  new CloudError("invalid", `cannot make a record for ${name}: the Provider has no dnsZone`);

/** For a cloud without Designate. */
export const noDns: DnsDriver = {
  list: async () => [],
  create: ({ name }) => Promise.reject(noZone(name)),
  delete: async () => {},
};

export function dnsDriver(api: Api, layout: Layout): DnsDriver {
  // Designate has no tags, but it matches descriptions by one pattern.
  const find = batched(async ([part, ...others]) => {
    const description = others.length > 0 ? "sendan/*" : `sendan/*${part}*`;
    const query = { type: "A", description, limit: "max" };
    const sets = await api.list<RecordSet>("dns", "/recordsets", "recordsets", query);
    return labelled(sets.filter(({ action }) => action !== "DELETE")).map(
      (set): DnsRecord => ({
        id: recordId(set),
        name: set.name.replace(/\.$/, ""),
        tags: recordTags(set.label),
        // One that has been given more addresses, or none, then differs from what is wanted, and is made again.
        address: set.records.toSorted().join(","),
      }),
    );
  });

  return {
    async list(tags) {
      const narrowest = String(new URLSearchParams({ "": Object.values(tags).at(-1) ?? "" }));
      return (await find(narrowest)).filter((record) => hasTags(record, tags));
    },

    async create({ name, tags, address }) {
      const description = recordLabel(tags);
      if (description.length > longestDescription) {
        throw new CloudError("invalid", `${name}: its tags do not fit Designate's ${longestDescription} characters`);
      }
      const request = { name: `${name}.`, type: "A", ttl: ttlSeconds, records: [address], description };
      const zone = await layout.dnsZone(anyAge);
      if (!zone) throw noZone(name);
      const made = await api.post<RecordSet>("dns", `/zones/${zone.id}/recordsets`, request);
      return { id: recordId(made), name, tags, address };
    },

    delete: (id) => api.delete("dns", `/zones/${id}`),
  };
}
