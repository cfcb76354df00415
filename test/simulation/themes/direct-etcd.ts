import { Providers } from "../../../src/api/provider.js";
import type { Simulation } from "../simulation.js";
import type { Theme } from "./theme.js";

/** etcd has no load balancer. A Provider that changes its mind must not change that for a running cluster. */
export function directEtcd(sim: Simulation): Theme {
  const choose = (etcdAccess: string) => {
    sim.note(`USER sets the Provider's etcdAccess to ${etcdAccess}`);
    sim.api.patch(Providers, { name: "sim" }, { spec: { etcdAccess } });
  };
  return {
    async prepare() {
      choose("direct");
      await sim.run("10s");
      return {};
    },
    actions: [async () => choose(sim.random.pick(["direct", "load-balancer"]))],
  };
}
