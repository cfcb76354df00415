import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const minutes = 60_000;
const slow = { testTimeout: 10 * minutes, hookTimeout: 20 * minutes };

/** Started late, one of these would run on alone after all the others. */
const longest = /test\/host\/(manager|package)\.test|storage\.host|(fleet|tenants|simulated)\.api/;

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const isLong = ({ moduleId }: TestSpecification) => Number(longest.test(moduleId));
    return (await super.sort(files)).sort((a, b) => isLong(b) - isLong(a));
  }
}

// The end-to-end tests share a manager, and have a configuration of their own in test/e2e.
export default defineConfig({
  test: {
    maxWorkers: 2,
    sequence: { sequencer: LongestFirst },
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
