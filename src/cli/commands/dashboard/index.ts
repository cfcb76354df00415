import { isIP } from "node:net";
import { type Command, InvalidArgumentError } from "commander";
import { wholeNumber, withManagerOptions } from "../../options.js";

export function register(program: Command): void {
  const dashboard = program
    .command("dashboard")
    .description("serve a live page of your clusters, with your own permissions, and print its link")
    .option("--port <port>", "where it listens; 0 takes any free port", port, 7380)
    .option("--address <ip>", "which of this computer's addresses it listens on", address, "127.0.0.1")
    .action(async (options) => (await import("./serve.js")).runDashboard(options));
  withManagerOptions(dashboard);
}

function port(text: string): number {
  if (wholeNumber(text) > 65_535) throw new InvalidArgumentError("Write a port from 0 to 65535.");
  return Number(text);
}

function address(text: string): string {
  if (!isIP(text)) throw new InvalidArgumentError("Write an IP address, such as 127.0.0.1.");
  return text;
}
