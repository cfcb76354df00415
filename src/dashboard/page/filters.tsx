import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { type State, states } from "../../client/views/model.js";
import type { ClusterRow } from "../model.js";
import { setQuery } from "./route.js";
import { filterKeys, versionsIn } from "./selection.js";
import { capitalised, stateNames } from "./words.js";

export function Filters({ clusters, query }: { clusters: ClusterRow[]; query: URLSearchParams }): VNode {
  const search = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const jump = (event: KeyboardEvent): void => {
      if (event.key !== "/" || document.activeElement?.closest("input, select, dialog")) return;
      event.preventDefault();
      search.current?.focus();
    };
    addEventListener("keydown", jump);
    return () => removeEventListener("keydown", jump);
  }, []);
  const choices = {
    state: states,
    tenant: clusters.map(({ tenant }) => tenant),
    version: versionsIn(clusters),
    provider: clusters.map(({ provider }) => provider).sort(),
  };
  return (
    <search class="filters">
      <label class="search">
        <input
          ref={search}
          type="search"
          aria-label="Search clusters"
          aria-keyshortcuts="/"
          placeholder="Search names, labels and messages"
          value={query.get("search") ?? ""}
          onInput={({ currentTarget }) => setQuery({ search: currentTarget.value, page: "" })}
        />
        <kbd>/</kbd>
      </label>
      {filterKeys.map((key) => {
        const chosen = query.get(key) ?? "";
        return (
          <select
            key={key}
            aria-label={capitalised(`${key} filter`)}
            value={chosen}
            onChange={({ currentTarget }) => setQuery({ [key]: currentTarget.value, page: "" })}
          >
            <option value="">All {key}s</option>
            {[...new Set([...choices[key], chosen])].filter(Boolean).map((value) => (
              <option key={value} value={value}>
                {key === "state" ? stateNames[value as State] : value}
              </option>
            ))}
          </select>
        );
      })}
    </search>
  );
}
