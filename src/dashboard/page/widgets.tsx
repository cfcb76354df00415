import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";
import type { State } from "../../client/views/model.js";
import type { ClusterRow } from "../model.js";
import { clusterLink } from "./route.js";
import { total } from "./selection.js";
import { capitalised, figure, fromNow, stateNames } from "./words.js";

export function Badge({ state, children }: { state: State; children?: string }): VNode {
  return <span class={`badge ${state}`}>{children ?? stateNames[state]}</span>;
}

export function Card(props: { title: string; aside?: ComponentChildren; children: ComponentChildren }): VNode {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <header>
        <h2 id={id}>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

export interface Share {
  name: string;
  count: number;
  /** The class that colours it. */
  tone: string;
}

/** A picture of figures that also stand beside it as text. */
export function Bar({ shares }: { shares: Omit<Share, "name">[] }): VNode {
  const whole = total(shares, ({ count }) => count);
  return (
    <div class="bar" aria-hidden="true">
      {shares.map(
        ({ count, tone }) => count > 0 && <i key={tone} class={tone} style={{ flexGrow: (100 * count) / whole }} />,
      )}
    </div>
  );
}

export function Breakdown({ shares }: { shares: Share[] }): VNode {
  return (
    <>
      <Bar shares={shares} />
      <ul class="legend">
        {shares.map(({ name, count, tone }) => (
          <li key={name}>
            <i class={`mark ${tone}`} />
            {name} <b>{figure(count)}</b>
          </li>
        ))}
      </ul>
    </>
  );
}

/** A square for each cluster. The table offers the same links to a keyboard or a screen reader. */
export function Squares({ clusters }: { clusters: ClusterRow[] }): VNode {
  return (
    <div class="squares" aria-hidden="true">
      {clusters.map(({ key, state, message }) => (
        <a key={key} class={`mark ${state}`} href={clusterLink(key)} tabIndex={-1} title={`${key}\n${message}`}>
          {key}
        </a>
      ))}
    </div>
  );
}

export function When({ time }: { time: string }): VNode {
  return (
    <time dateTime={time} title={time}>
      {fromNow(time)}
    </time>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loading({ what }: { what: string }): VNode {
  return (
    <p class="loading" role="status">
      Loading {what}…
    </p>
  );
}

export function Problem({ message }: { message?: string }): VNode | null {
  return message ? (
    <p class="problem" role="alert">
      {capitalised(message)}
    </p>
  ) : null;
}
