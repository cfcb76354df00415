import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Advised } from "../../client/views/model.js";
import { messageOf } from "../../errors.js";
import type { ClusterRow, Inside, Memory } from "../model.js";
import { MemoryFigures } from "./memory.js";
import { call, useRepeated } from "./server.js";
import { Card, Loading, When } from "./widgets.js";
import { bytes, figure } from "./words.js";

const shownTroubles = 15;

/** What only the cluster itself knows. It is asked each minute, and when it becomes Ready or ceases to be. */
export function Workloads({ row }: { row: ClusterRow }): VNode {
  const [inside, setInside] = useState<Inside>();
  const look = (): Promise<void> =>
    call<Inside>(`clusters/${row.key}/inside`, {}).then(setInside, (error) => setInside({ missing: messageOf(error) }));
  useRepeated(look, 60_000, [row.state === "ready"]);
  const lookAgain = (): void => {
    setInside(undefined);
    void look();
  };
  const button = (
    <button type="button" class="small" onClick={lookAgain}>
      Look again
    </button>
  );
  return (
    <>
      <Card title="Memory">{row.memory ? <Figures memory={row.memory} /> : <Loading what="its figures" />}</Card>
      {inside && "advice" in inside && inside.advice && (
        <Card title="Right-sizing">
          <AdviceList advice={inside.advice} />
        </Card>
      )}
      <Card title="Troubles" aside={button}>
        {inside ? <Troubles inside={inside} /> : <Loading what="its workloads" />}
      </Card>
    </>
  );
}

function Figures({ memory: { at, requestedBytes, usedBytes, missing } }: { memory: Memory }): VNode {
  if (requestedBytes === undefined) return <p class="note">No figures: {missing}</p>;
  if (usedBytes === undefined) {
    return (
      <p class="note">
        {bytes(requestedBytes)} requested. No figure for its use: {missing}
      </p>
    );
  }
  return (
    <>
      <MemoryFigures requestedBytes={requestedBytes} usedBytes={usedBytes} />
      <p class="note">
        By running pods outside kube-system, <When time={at} />.
      </p>
    </>
  );
}

function AdviceList({ advice }: { advice: Advised[] }): VNode {
  if (advice.length === 0) return <p class="note">No memory request that is watched needs a change yet.</p>;
  return (
    <ul class="rows">
      {advice.slice(0, shownTroubles).map(({ namespace, workload, container, replicas, current, recommended }) => (
        <li key={`${namespace}/${workload}/${container}`}>
          <b>{`${namespace}/${workload}`}</b> {container}: {bytes(current)} → {bytes(recommended)}{" "}
          <span class="quiet">× {figure(replicas)}</span>
        </li>
      ))}
      {advice.length > shownTroubles && <li class="quiet">And {figure(advice.length - shownTroubles)} more.</li>}
    </ul>
  );
}

function Troubles({ inside }: { inside: Inside }): VNode {
  if ("missing" in inside) return <p class="note">Its workloads were not looked at: {inside.missing}</p>;
  const { troubles } = inside;
  if (troubles.length === 0) return <p class="note">No trouble seen among its workloads.</p>;
  return (
    <ul class="rows">
      {troubles.slice(0, shownTroubles).map(({ about, explanation }) => (
        <li key={about + explanation}>
          <b>{about}</b> {explanation}
        </li>
      ))}
      {troubles.length > shownTroubles && <li class="quiet">And {figure(troubles.length - shownTroubles)} more.</li>}
    </ul>
  );
}
