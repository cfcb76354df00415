import type { VNode } from "preact";
import type { MachineView, PoolView, State } from "../../client/views/model.js";
import { Card } from "./widgets.js";
import { roleNames } from "./words.js";

const tones: Record<MachineView["health"], State> = {
  healthy: "ready",
  starting: "working",

  unknown: "paused",
  unhealthy: "stalled",
  dead: "stalled",
};

export function poolTitle({ role, name }: PoolView): string {
  return role === "worker" ? `${roleNames.worker}: ${name}` : roleNames[role];
}

export function Machines({ pools }: { pools: PoolView[] }): VNode {
  return (
    <Card title="Machines">
      {pools.map((pool) => (
        <div class="pool" key={pool.name}>
          <div>
            <h3>{poolTitle(pool)}</h3>
            <p class="note">
              {pool.healthy} of {pool.replicas} healthy
            </p>
            <p class="note">{pool.flavor}</p>
          </div>
          <ul class="machines" aria-label={poolTitle(pool)}>
            {pool.machines.map((machine) => (
              <Machine key={machine.name} machine={machine} />
            ))}
          </ul>
        </div>
      ))}
    </Card>
  );
}

function Machine({ machine }: { machine: MachineView }): VNode {
  const { name, state, health, retiring, outdated, version, address, zone, message } = machine;
  return (
    <li class={retiring && health === "healthy" ? "paused" : tones[health]}>
      <b>
        <i class="mark" />
        {name}
      </b>
      <span>{[health, retiring && "retiring", version, outdated && "outdated"].filter(Boolean).join(" · ")}</span>
      <span>{[address, zone && `zone ${zone}`].filter(Boolean).join(" · ")}</span>
      {state !== "ready" && <em>{message}</em>}
    </li>
  );
}
