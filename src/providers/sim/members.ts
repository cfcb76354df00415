// People's accounts and rights in a simulated cluster. They are kept as any other object, but no token opens anything.
import { lastPolicy, membersLabels } from "../../api/guardrails.js";
import type { KubeObject, Ref } from "../../kube/objects/objects.js";
import type { Inventory } from "../../workload-cluster/members.js";
import { readable, writable } from "./nodes.js";
import { addonCalls } from "./objects.js";
import type { Scene } from "./scene.js";

export const memberCalls = {
  isGuarded(scene: Scene): boolean {
    return Object.values(readable(scene).addons).some(({ object }) => object.metadata.name === lastPolicy);
  },

  issueMemberToken(scene: Scene, account: Ref): string {
    const metadata = { ...account, labels: membersLabels };
    addonCalls.applyAddon(scene, { apiVersion: "v1", kind: "ServiceAccount", metadata });
    return scene.newId("simulated-token");
  },

  issueAdminToken(scene: Scene): string {
    writable(scene);
    return scene.newId("simulated-admin-token");
  },
};

/** Simulated users make no namespaces, custom resources or tokens, so no rights follow from those. */
export function takeInventory(own: KubeObject[]): Inventory {
  const accounts = own.filter(({ kind }) => kind === "ServiceAccount");
  const grants = own.filter((object) => !accounts.includes(object));
  return {
    accounts,
    grants,
    allAccounts: accounts,
    namespaces: [],
    definitions: [],
    aggregatedApis: [],
    tokenSecrets: [],
    plainSecrets: [],
    addonRoles: [],
    policies: [],
  };
}
