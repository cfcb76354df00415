import type { VNode } from "preact";
import type { RolloutView } from "../../client/views/model.js";
import type { ClusterRow } from "../model.js";
import type { Fleet } from "./fleet.js";
import { clusterLink } from "./route.js";
import { total } from "./selection.js";
import { Badge, Bar, Card, Empty, Squares, When } from "./widgets.js";
import { capitalised, figure } from "./words.js";

type Wave = RolloutView["waves"][number];

export function RolloutsPage({ fleet }: { fleet: Fleet }): VNode {
  return (
    <>
      <div class="title">
        <h1>Rollouts</h1>
      </div>
      {fleet.rollouts.length === 0 && (
        <Empty title="No rollouts yet">
          <p>
            Upgrade many clusters in waves with <code>sendan fleet upgrade --to VERSION</code>.
          </p>
        </Empty>
      )}
      {fleet.rollouts.map((rollout) => (
        <Rollout key={rollout.name} rollout={rollout} clusters={fleet.clusters} />
      ))}
    </>
  );
}

/** One line, for the fleet page. */
export function RolloutStrip({ rollout }: { rollout: RolloutView }): VNode {
  const { waves, currentWave = 1 } = rollout;
  return (
    <a class="card strip" href="#/rollouts">
      <RolloutBadge rollout={rollout} />
      <b>Rollout to {rollout.target}</b>
      <span class="strip-waves">
        {waves.map((wave, index) => (
          <span key={index} style={{ flexGrow: wave.size }}>
            <WaveBar wave={wave} />
          </span>
        ))}
      </span>
      <span class="quiet">
        Wave {currentWave} of {waves.length} · {figure(total(waves, ({ done }) => done))} of{" "}
        {figure(total(waves, ({ size }) => size))} done
      </span>
    </a>
  );
}

function RolloutBadge({ rollout: { state, outcome } }: { rollout: RolloutView }): VNode {
  if (outcome === "aborted") return <Badge state="paused">Aborted</Badge>;
  if (outcome === "finished") return <Badge state={state === "stalled" ? state : "ready"}>Finished</Badge>;
  return <Badge state={state}>{state === "stalled" ? "Halted" : undefined}</Badge>;
}

function WaveBar({ wave: { size, done, upgrading, failed } }: { wave: Wave }): VNode {
  const shares = [
    { tone: "ready", count: done },
    { tone: "working", count: upgrading },
    { tone: "stalled", count: failed },
    { tone: "rest", count: Math.max(0, size - done - upgrading - failed) },
  ];
  return <Bar shares={shares} />;
}

function Rollout({ rollout, clusters }: { rollout: RolloutView; clusters: ClusterRow[] }): VNode {
  const taken = rollout.outcome ? [] : clusters.filter(({ claim }) => claim?.by === rollout.claimant);
  const troubles = [
    ...rollout.failed.map((trouble) => ({ ...trouble, badge: <Badge state="stalled">Failed</Badge> })),
    ...rollout.skipped.map((trouble) => ({ ...trouble, badge: <Badge state="paused">Skipped</Badge> })),
  ];
  return (
    <Card title={rollout.name} aside={<RolloutBadge rollout={rollout} />}>
      <p class="lead">To {rollout.target}</p>
      <p class="note">
        Begun <When time={rollout.createdAt} /> · {capitalised(rollout.message)}
      </p>
      <ol class="waves">
        {rollout.waves.map((wave, index) => (
          <li key={index} aria-current={!rollout.outcome && index + 1 === rollout.currentWave ? "step" : undefined}>
            <h3>{wave.canary ? "Canary" : `Wave ${index + 1}`}</h3>
            <p>
              {figure(wave.done)} of {figure(wave.size)} done
              {wave.upgrading > 0 && `, ${figure(wave.upgrading)} upgrading`}
              {wave.failed > 0 && `, ${figure(wave.failed)} failed`}
            </p>
            <WaveBar wave={wave} />
            <Squares clusters={taken.filter(({ claim }) => claim?.wave === index + 1)} />
          </li>
        ))}
      </ol>
      {troubles.length > 0 && (
        <ul class="rows">
          {troubles.map(({ cluster, cause, badge }) => (
            <li key={cluster}>
              {badge} <a href={clusterLink(cluster)}>{cluster}</a> <span class="quiet">{cause}</span>
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}
