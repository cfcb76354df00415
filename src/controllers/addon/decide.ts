import type { Cluster } from "../../api/cluster.js";
import { kindAndName } from "../../domain/manifests.js";
import { expecting, stalled } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { ready } from "../../kube/objects/conditions.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { shortList } from "../../words.js";
import { type AddonState, addonStates, type Contents } from "./addon-state.js";
import { distinctKinds } from "./manifests.js";
import { owningAddon } from "./marks.js";

export interface SeenAddons extends Contents {
  cluster: Cluster;
  /** The version of the oldest API server, which no add-on may be ahead of. */
  version: string;
}

export interface AddonStep {
  do: "install" | "prune";
  objects: KubeObject[];
  say: string;
}

export function decide(seen: Contents): Decision<AddonStep> {
  // No node is Ready before the network is, so its objects do not queue behind the others'.
  const rank = ({ wanted }: AddonState): number => (wanted?.permanent ? 0 : 1);
  const states = addonStates(seen).sort((a, b) => rank(a) - rank(b));
  const step = (verb: AddonStep["do"], done: string, objects: KubeObject[]): AddonStep[] =>
    objects.length > 0 ? [{ do: verb, objects, say: `${done} ${shortList(objects.map(kindAndName))}` }] : [];
  const [prune, apply] = [states.flatMap(({ prune = [] }) => prune), states.flatMap(({ apply = [] }) => apply)];
  const steps = [...step("prune", "pruned", prune), ...step("install", "applied", apply)];
  if (steps.length > 0) return take(...steps);

  const broken = states.find((it) => it.broken && !it.wanted) ?? states.find((it) => it.broken);
  if (broken) return rest(stalled("BrokenAddon", `the Addon ${broken.name}: ${broken.fault}`));
  // An add-on that is being removed is named first, since the others may only be waiting for it.
  const faulty = states.filter(({ fault }) => fault);
  const pending = faulty.find((state) => state.prune) ?? faulty[0];
  // The Cluster keeps the deadline, since it knows whether there are machines to run them.
  return rest(
    pending
      ? expecting("Starting", `${pending.name}: ${pending.fault}`)
      : ready(`${seen.addons.length} add-ons are healthy`),
  );
}

/** An add-on that is no longer wanted stays in the report, with its kinds, until nothing of it is left. */
export function addonsStatus(seen: SeenAddons): NonNullable<Cluster["status"]>["addons"] {
  const { installed, omitted, postponed, version, cluster } = seen;
  const states = addonStates(seen).sort((a, b) => a.name.localeCompare(b.name));
  const reports = states.map(({ name, wanted, fault }) => {
    const objects = wanted?.objects.map(({ object }) => object) ?? [];
    const kinds = distinctKinds([...objects, ...installed.filter((live) => owningAddon(live) === name)]);
    const { generation, edition, plainSecrets } = wanted ?? {};
    return { name, generation, edition, ready: !fault, message: fault ?? "healthy", version, plainSecrets, kinds };
  });
  // The load balancer keeps the old ingress controller's settings until the new controller may be applied.
  const controller = states.find(({ wanted }) => wanted?.ingressBalancer);
  const isHeld = controller && !controller.apply;
  return {
    installed: reports,
    omitted: omitted.length > 0 ? omitted : undefined,
    postponed: postponed?.length ? postponed : undefined,
    ingressBalancer: isHeld ? cluster.status?.addons?.ingressBalancer : controller?.wanted?.ingressBalancer,
  };
}
