import type { Command } from "commander";

export function register(program: Command): void {
  program
    .command("demo")
    .description("start the manager, make a cluster, and serve WordPress from it")
    .action(async () => (await import("./local/demo.js")).demo());
}
