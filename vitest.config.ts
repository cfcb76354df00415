import { defineConfig } from "vitest/config";

const minutes = 60_000;
const slow = { testTimeout: 10 * minutes, hookTimeout: 20 * minutes };

// The end-to-end tests share a manager, and have a configuration of their own in test/e2e.
export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      {
        test: {
          name: "unit",
          include: ["src/**/*.test.ts", "test/{simulation,released}/**/*.test.ts"],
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
          ...slow,
        },
      },
    ],
  },
});
