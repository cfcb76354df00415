import { hasTags, type Tags } from "../drivers.js";
import type { Api } from "./api.js";
import { type Labelled, labelled, narrowestMark, ownMark, toLabel, toMarks } from "./labels.js";
import { batched } from "./pacing.js";
import { tolerate } from "./refusals.js";

/**
 * Ports or security groups. Neutron drops the tags of a create, so marking one is a second call, which a crash can
 * prevent. The label is set by the create itself, so every list also looks among the resources that have no mark.
 */
export class Collection<T extends { id: string; description: string }> {
  readonly path: string;
  readonly #find: (mark: string) => Promise<Labelled<T>[]>;

  constructor(
    readonly api: Api,
    readonly kind: "port" | "security_group",
    fields: (keyof T & string)[],
  ) {
    this.path = `/${kind.replace("_", "-")}s`;
    const list = (filter: Tags): Promise<T[]> => api.listOwn("network", this.path, `${kind}s`, { fields, ...filter });
    this.#find = batched(async (marks) => {
      // In this order, one that gets its marks between the two calls is seen twice, rather than not at all.
      const unmarked = await list({ "not-tags": ownMark });
      const marked = await list({ "tags-any": marks.join(",") });
      return labelled([...new Map([...unmarked, ...marked].map((one) => [one.id, one])).values()]);
    });
  }

  async list(tags: Tags): Promise<Labelled<T>[]> {
    return (await this.#find(narrowestMark(tags))).filter(({ label }) => hasTags({ tags: label }, tags));
  }

  async create(tags: Tags, fields: object): Promise<Labelled<T>> {
    const request = { [this.kind]: { ...fields, description: toLabel(tags) } };
    const made = (await this.api.post<Record<Collection<T>["kind"], T>>("network", this.path, request))[this.kind];
    await this.mark(made.id, toMarks(tags)).catch(tolerate("unavailable"));
    return { ...made, label: tags, notes: {} };
  }

  mark(id: string, marks: string[]): Promise<void> {
    return this.api.put("network", `${this.path}/${id}/tags`, { tags: marks });
  }
}
