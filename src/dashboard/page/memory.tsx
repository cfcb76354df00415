import type { VNode } from "preact";
import type { Memory } from "../model.js";
import { Bar } from "./widgets.js";
import { bytes } from "./words.js";

interface Figures {
  requestedBytes: number;
  usedBytes: number;
}

/** Use within the request, the request that lies idle, and use beyond it. */
function MemoryBar({ requestedBytes, usedBytes }: Figures): VNode {
  const shares = [
    { tone: "used", count: Math.min(usedBytes, requestedBytes) },
    { tone: "rest", count: Math.max(0, requestedBytes - usedBytes) },
    { tone: "working", count: Math.max(0, usedBytes - requestedBytes) },
  ];
  return <Bar shares={shares} />;
}

export function MemoryFigures({ requestedBytes, usedBytes }: Figures): VNode {
  return (
    <>
      <p class="headline">
        <strong>{bytes(usedBytes)}</strong> used, {bytes(requestedBytes)} requested
      </p>
      <MemoryBar requestedBytes={requestedBytes} usedBytes={usedBytes} />
    </>
  );
}

export function MemoryCell({ memory }: { memory?: Memory }): VNode {
  const { requestedBytes = 0, usedBytes, missing } = memory ?? {};
  if (usedBytes === undefined) {
    return (
      <span class="quiet" title={missing}>
        {missing ? "No figure" : "Not measured"}
      </span>
    );
  }
  return (
    <>
      {bytes(usedBytes)} <span class="quiet">/ {bytes(requestedBytes)}</span>
      <MemoryBar requestedBytes={requestedBytes} usedBytes={usedBytes} />
    </>
  );
}
