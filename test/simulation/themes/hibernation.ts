import { Clusters } from "../../../src/api/cluster.js";
import { MachinePools } from "../../../src/api/machine-pool.js";
import type { StartTheme } from "./theme.js";

/** The cluster is put to sleep and woken. `unfinished` in outcome.ts knows what a sleeping one keeps. */
export const hibernation: StartTheme = (sim) => {
  const wasLately = (asleep: boolean) =>
    sim.rules.lately(Clusters, "shop").some(({ spec }) => Boolean(spec.hibernation?.requested) === asleep);
  const sleepsOnlyIfAsked = ({ name }, { spec }) => {
    if (spec?.asleep && !wasLately(true)) sim.violate(`${name} was put to sleep unasked`);
  };
  sim.rules.onWrite("patch machinepools", sleepsOnlyIfAsked);
  sim.rules.onWrite("create machinepools", (pool) => sleepsOnlyIfAsked(pool.metadata, pool));
  sim.rules.onWrite("create machines", ({ metadata, spec }) => {
    const isAsleep = sim.rules.lately(MachinePools, spec.pool).every((pool) => pool.spec.asleep);
    if (isAsleep && !spec.adopted && !wasLately(false)) sim.violate(`${metadata.name} was made for a sleeping pool`);
  });
  const toggle = () => sim.change({ hibernation: { requested: !sim.cluster().spec.hibernation?.requested } });
  return { actions: [toggle] };
};
