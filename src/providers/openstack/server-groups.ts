import { KeyedMutex } from "../../concurrency.js";
import { CloudError } from "../drivers.js";
import type { Api } from "./api.js";
import { batched, cached } from "./pacing.js";
import { tolerate } from "./refusals.js";

interface ServerGroup {
  id: string;
  name: string;
  members: string[];
}
type Reply = { server_group: ServerGroup };
type Limits = { limits: { absolute: { maxServerGroupMembers: number } } };

/** Nova's groups take no tags, so their names say whose they are. */
const prefix = "sendan:";
const path = "/os-server-groups";

/** Soft anti-affinity groups, made when a server needs one and deleted once they are empty. */
export class ServerGroups {
  /** By name. Otherwise two servers would each make the group, and a sweep could delete one that is about to be joined. */
  readonly #locks = new KeyedMutex();
  readonly #list = batched(() => this.#listAll());
  readonly #limits = cached(() => this.api.get<Limits>("compute", "/limits"));

  constructor(readonly api: Api) {}

  /** A group holds 10 servers unless the operator allows more. A larger pool spills into another of the same name. */
  join<T>(pool: string, createServer: (groupId: string) => Promise<T>): Promise<T> {
    const name = prefix + pool;
    return this.#locks.run(name, async () => {
      const [groups, { limits }] = await Promise.all([this.#list(""), this.#limits(60_000)]);
      const most = limits.absolute.maxServerGroupMembers;
      const roomy = groups.find((group) => group.name === name && (most < 0 || group.members.length < most));
      const request = { server_group: { name, policy: "soft-anti-affinity" } };
      const { id } = roomy ?? (await this.api.post<Reply>("compute", path, request)).server_group;
      try {
        return await createServer(id);
      } catch (error) {
        // After no answer, the server may yet join it.
        if (error instanceof CloudError && error.kind !== "unavailable") await this.#deleteIfEmpty(id);
        throw error;
      }
    });
  }

  async sweep(): Promise<void> {
    for (const { id, name, members } of await this.#list("")) {
      if (members.length === 0) await this.#locks.run(name, () => this.#deleteIfEmpty(id));
    }
  }

  /** This list has no links. It goes by offset, and does not say how long a page may be. */
  async #listAll(): Promise<ServerGroup[]> {
    const groups: ServerGroup[] = [];
    for (;;) {
      const page = await this.api.list<ServerGroup>("compute", path, "server_groups", { offset: `${groups.length}` });
      if (page.length === 0) return groups.filter(({ name }) => name.startsWith(prefix));
      groups.push(...page);
    }
  }

  async #deleteIfEmpty(id: string): Promise<void> {
    const now = await this.api.get<Reply>("compute", `${path}/${id}`).catch(tolerate("not-found"));
    if (now?.server_group.members.length === 0) await this.api.delete("compute", `${path}/${id}`);
  }
}
