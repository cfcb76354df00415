import { defineConfig } from "vitest/config";
import { longestFirst } from "../support/sequencer.js";

const minutes = 60_000;

const group = (name: string, groupOrder: number, files: string[], maxWorkers: number) => ({
  test: {
    name,
    include: files.map((file) => `${file}.test.ts`),
    sequence: { groupOrder },
    maxWorkers,
    // A failure's message is all that the end of a log keeps.
    chaiConfig: { truncateThreshold: 0 },
    testTimeout: 15 * minutes,
    // `hosted` makes four clusters before its first test, while `storage` has half of the cores.
    hookTimeout: 20 * minutes,
  },
});

export default defineConfig({
  root: import.meta.dirname,
  cacheDir: "../../node_modules/.vite",
  test: {
    globalSetup: "setup.ts",
    sequence: { sequencer: longestFirst(/(recovery|autoscaling)\.test/) },
    projects: [
      // These mostly wait, and on different clusters.
      group("side by side", 1, ["recovery", "autoscaling", "rightsize", "swap"], 2),
      // These stop the manager, or need the cores.
      group("alone", 2, ["cluster", "lifecycle", "manager", "tenants"], 1),
      // The first makes the member's cluster, and `member` deletes it.
      group("two clusters", 3, ["isolation", "addons"], 2),
      group("a cluster each", 4, ["member", "production"], 2),
      // The first deletes `shop`, which the second does not use.
      group("volumes and guests", 5, ["storage", "hosted"], 2),
    ],
  },
});
