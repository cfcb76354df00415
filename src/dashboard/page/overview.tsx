import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { roles } from "../../api/names.js";
import { states } from "../../client/views/model.js";
import { messageOf } from "../../errors.js";
import { groupBy } from "../../group-by.js";
import type { ClusterRow } from "../model.js";
import { MemoryFigures } from "./memory.js";
import { total, versionsIn, wantedMachines } from "./selection.js";
import { call } from "./server.js";
import { Breakdown, Card, Problem, Squares, When } from "./widgets.js";
import { counted, figure, roleNames, stateNames } from "./words.js";

const namedVersions = 3;

/** The figures of the clusters that the filters leave. */
export function Overview({ clusters, measuring }: { clusters: ClusterRow[]; measuring: number }): VNode {
  const count = (test: (row: ClusterRow) => boolean): number => clusters.filter(test).length;
  const byState = states
    .toReversed()
    .map((state) => ({ name: stateNames[state], tone: state, count: count((row) => row.state === state) }));
  const byRole = roles.toReversed().map((role, index) => ({
    name: roleNames[role],
    tone: `shade-${index}`,
    count: total(clusters, (row) => row.wantedMachines[role]),
  }));
  const versions = versionsIn(clusters);
  const byVersion = versions.slice(0, namedVersions + 1).map((version, index) => {
    const group = index < namedVersions ? [version] : versions.slice(index);
    const name = group.length > 1 ? "Older" : version;
    return { name, tone: `shade-${index}`, count: count((row) => group.includes(row.version)) };
  });
  return (
    <div class="tiles">
      <Card title="Clusters">
        <p class="headline">
          <strong>{figure(count(({ state }) => state === "ready"))}</strong> of {figure(clusters.length)} ready
        </p>
        <Breakdown shares={byState} />
      </Card>
      <Card title="Machines">
        <p class="headline">
          <strong>{figure(total(clusters, (row) => row.healthyMachines))}</strong> healthy,{" "}
          {figure(total(clusters, wantedMachines))} wanted
        </p>
        <Breakdown shares={byRole} />
      </Card>
      <Card title="Versions">
        <p class="headline">
          <strong>{figure(count(({ version }) => version === versions[0]))}</strong> on {versions[0]}
        </p>
        <Breakdown shares={byVersion} />
      </Card>
      <FleetMemory clusters={clusters} measuring={measuring} />
    </div>
  );
}

function FleetMemory({ clusters, measuring }: { clusters: ClusterRow[]; measuring: number }): VNode {
  const [problem, setProblem] = useState<string>();
  const measure = (): Promise<void> =>
    call("measure", { clusters: clusters.map(({ key }) => key) }).then(
      () => setProblem(undefined),
      (error) => setProblem(messageOf(error)),
    );
  const figures = clusters.flatMap(({ memory }) => (memory?.usedBytes === undefined ? [] : memory));
  const [oldest] = figures.map(({ at }) => at).sort();
  const missing = clusters.filter(({ memory }) => memory?.missing);
  const button = (
    <button type="button" class="small" onClick={measure}>
      {measuring > 0 ? `${figure(measuring)} to go…` : "Measure"}
    </button>
  );
  return (
    <Card title="Memory" aside={button}>
      {oldest ? (
        <>
          <MemoryFigures
            requestedBytes={total(figures, ({ requestedBytes }) => requestedBytes)}
            usedBytes={total(figures, ({ usedBytes }) => usedBytes)}
          />
          <p class="note">
            In {figure(figures.length)} of {counted(clusters.length, "cluster")}, measured <When time={oldest} />.
          </p>
        </>
      ) : (
        <p class="headline">
          <strong class="quiet">{missing.length > 0 ? "No figures" : "Not measured"}</strong>
        </p>
      )}
      {missing[0] && (
        <p class="note clamped">
          None for {counted(missing.length, "cluster")} ({missing[0].key}: {missing[0].memory?.missing}).
        </p>
      )}
      {!oldest && !missing[0] && <p class="note">Measuring asks each cluster what its pods request and use.</p>}
      <Problem message={problem} />
    </Card>
  );
}

export function TenantMap({ clusters }: { clusters: ClusterRow[] }): VNode {
  const tenants = groupBy(clusters, ({ tenant }) => tenant);
  return (
    <Card title="By tenant">
      <ul class="tenants">
        {[...tenants].map(([tenant, theirs]) => (
          <li key={tenant}>
            <span>
              {tenant} <span class="quiet">{figure(theirs.length)}</span>
            </span>
            <Squares clusters={theirs} />
          </li>
        ))}
      </ul>
    </Card>
  );
}
