// Who may call what. Arguments arrive as they were sent, and are checked here.
import { CloudError, hasTags } from "../drivers.js";
import { checked } from "../remote/checked.js";
import { type Api, hasBearerToken, type Methods } from "../remote/server.js";
import { digestOf, type Limits, type StorageDriver, type VolumeService } from "../storage.js";
import { volumeView } from "./accounts.js";
import type { Identity } from "./identity.js";
import { enforces } from "./limits.js";
import * as requests from "./requests.js";
import { type Parts, Volumes } from "./volumes.js";

function administration({ accounts, disk, targets }: Parts, { id }: Identity): StorageDriver {
  return {
    describe: async () => ({ id, enforces, freeBytes: disk.freeBytes() }),

    async listAccounts(tags) {
      const wanted = checked("tags", requests.tags, tags);
      await accounts.reopen();
      // An account's ID is its cluster's.
      accounts.checkReadable(wanted.cluster);
      const found = accounts.list().filter((account) => hasTags(account, wanted));
      return found.map((account) => ({ ...account, volumes: account.volumes.map(volumeView) }));
    },

    async setAccount(request) {
      const account = checked("account", requests.account, request);
      const refused = Object.keys(account.limits).filter((limit) => !enforces.includes(limit as keyof Limits));
      if (refused.length > 0) throw new CloudError("invalid", `this backend cannot enforce ${refused.join(" or ")}`);
      await accounts.locks.run(account.id, async () => {
        const volumes = (accounts.get(account.id)?.volumes ?? []).map((volume) =>
          account.initiators.includes(volume.attachment?.initiator ?? "")
            ? volume
            : { ...volume, attachment: undefined },
        );
        await accounts.save({ ...account, volumes });
        await targets.settle();
      });
    },

    async deleteAccount(request) {
      const account = checked("id", requests.id, request);
      await accounts.locks.run(account, () => accounts.remove(account));
      await targets.settle();
    },
  };
}

function checkedVolumes(volumes: Volumes): VolumeService {
  const id = (value: string) => checked("id", requests.id, value);
  const initiator = (value: string) => checked("initiator", requests.initiator, value);
  return {
    list: () => volumes.list(),
    create: (request) => volumes.create(checked("volume", requests.volumeRequest, request)),
    expand: (volume, bytes) => volumes.expand(id(volume), checked("bytes", requests.size, bytes)),
    delete: (volume) => volumes.delete(id(volume)),
    attach: (volume, name) => volumes.attach(id(volume), initiator(name)),
    detach: (volume, name) => volumes.detach(id(volume), initiator(name)),
  };
}

function methodTable(group: string, service: object): Methods {
  return new Map(Object.entries(service).map(([name, method]) => [`${group}/${name}`, (args) => method(...args)]));
}

/** The administrator's token opens the accounts, and an account's token opens its volumes. */
export function authenticator(parts: Parts, identity: Identity): Api["open"] {
  const administrator = methodTable("storage", administration(parts, identity));
  const byAccount = new Map<string, Methods>();
  return (header = "") => {
    if (hasBearerToken(header, identity.token)) return administrator;
    const digest = digestOf(header.replace("Bearer ", ""));
    const id = parts.accounts.list().find(({ tokenDigest }) => tokenDigest === digest)?.id;
    if (!id) throw new CloudError("denied", "the storage backend refused the token");
    const methods = byAccount.get(id) ?? methodTable("volumes", checkedVolumes(new Volumes(parts, id)));
    byAccount.set(id, methods);
    return methods;
  };
}
