import { defineConfig } from "vitest/config";
import { longestFirst } from "./test/support/sequencer.js";

const minutes = 60_000;
const slow = { testTimeout: 10 * minutes, hookTimeout: 20 * minutes };

const longest = /test\/host\/(manager|package)\.test|storage\.host|(fleet|tenants|simulated)\.api/;

// The end-to-end tests share a manager, and have a configuration of their own in test/e2e.
export default defineConfig({
  test: {
    maxWorkers: 2,
    sequence: { sequencer: longestFirst(longest) },
    projects: [
      {
        test: {
          name: "unit",
          include: ["src/**/*.test.ts", "test/released/**/*.test.ts"],
          exclude: ["**/*.{api,host}.test.ts"],
          testTimeout: 5 * minutes,
        },
      },
      { test: { name: "api", include: ["src/**/*.api.test.ts"], ...slow } },
      {
        test: {
          name: "host",
          include: ["src/**/*.host.test.ts", "test/host/**/*.test.ts"],
          sequence: { groupOrder: 1 },
          maxWorkers: 3,
          ...slow,
        },
      },
      {
        test: {
          name: "simulation",
          include: ["test/simulation/**/*.test.ts"],
          sequence: { groupOrder: 2 },
          maxWorkers: 1,
          // `npm test` gives it only the time that the other suites leave.
          testTimeout: 30 * minutes,
        },
      },
    ],
  },
});
