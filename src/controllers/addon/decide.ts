import type { Cluster } from "../../api/cluster.js";
import { nameOf } from "../../domain/manifests.js";
import { expecting, stalled } from "../../domain/reasons/index.js";
import { type Decision, rest, take } from "../../kube/controller/reconcile.js";
import { ready } from "../../kube/objects/conditions.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import { shortList } from "../../words.js";
import { type Contents, type Standing, standingsOf } from "./addon-state.js";
import { kindsOf } from "./manifests.js";
import { addonOf } from "./marks.js";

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
  const rank = ({ wanted }: Standing): number => (wanted?.permanent ? 0 : 1);
  const standings = standingsOf(seen).sort((a, b) => rank(a) - rank(b));
  const step = (verb: AddonStep["do"], done: string, objects: KubeObject[]): AddonStep[] =>
    objects.length > 0 ? [{ do: verb, objects, say: `${done} ${shortList(objects.map(nameOf))}` }] : [];
  const [prune, apply] = [standings.flatMap(({ prune = [] }) => prune), standings.flatMap(({ apply = [] }) => apply)];
  const steps = [...step("prune", "pruned", prune), ...step("install", "applied", apply)];
  if (steps.length > 0) return take(...steps);

  const broken = standings.find((it) => it.broken && !it.wanted) ?? standings.find((it) => it.broken);
  if (broken) return rest(stalled("BrokenAddon", `the Addon ${broken.name}: ${broken.fault}`));
  // One that only waits for another says less than that other does.
  const faulty = standings.filter(({ fault }) => fault);
  const pending = faulty.find((standing) => standing.prune) ?? faulty[0];
  // The Cluster keeps the deadline, since it knows whether there are machines to run them.
  return rest(
    pending
      ? expecting("Starting", `${pending.name}: ${pending.fault}`)
      : ready(`${seen.addons.length} add-ons are healthy`),
  );
}

/** An add-on that is no longer wanted stays in the report, with its kinds, until nothing of it is left. */
export function statusOf(seen: SeenAddons): NonNullable<Cluster["status"]>["addons"] {
  const { installed, omitted, postponed, version, cluster } = seen;
  const standings = standingsOf(seen).sort((a, b) => a.name.localeCompare(b.name));
  const reports = standings.map(({ name, wanted, fault }) => {
    const objects = wanted?.objects.map(({ object }) => object) ?? [];
    const kinds = kindsOf([...objects, ...installed.filter((live) => addonOf(live) === name)]);
    const { generation, edition } = wanted ?? {};
    return { name, generation, edition, ready: !fault, message: fault ?? "healthy", version, kinds };
  });
  // The balancer speaks to the old controller for as long as the new one is held back.
  const controller = standings.find(({ wanted }) => wanted?.ingressBalancer);
  const isHeld = controller && !controller.apply;
  return {
    installed: reports,
    omitted: omitted.length > 0 ? omitted : undefined,
    postponed: postponed?.length ? postponed : undefined,
    ingressBalancer: isHeld ? cluster.status?.addons?.ingressBalancer : controller?.wanted?.ingressBalancer,
  };
}
