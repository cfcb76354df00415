import { type Command, InvalidArgumentError, Option } from "commander";
import type { ManagerOptions } from "../client/session.js";
import { parseDuration } from "../time.js";

/** Those of `withManagerOptions` and `withWaitOptions`. */
export interface WaitOptions extends ManagerOptions {
  wait?: boolean;
  /** Milliseconds. */
  timeout: number;
}

export function managerKubeconfigOption(): Option {
  const kubeconfig = new Option("--manager-kubeconfig <file>", "the kubeconfig of a manager other than this host's");
  return kubeconfig.env("SENDAN_KUBECONFIG");
}

/** For a command that talks to the manager. */
export function withManagerOptions(command: Command): Command {
  return command
    .option("-n, --namespace <tenant>", 'the tenant (default: "default")')
    .addOption(managerKubeconfigOption());
}

export function withWaitOptions(command: Command, until: string, patience = "30m"): Command {
  const timeout = new Option("--timeout <duration>", "how long --wait waits").argParser(parseDuration);
  return command
    .option("--wait", `show progress until ${until}`)
    .addOption(timeout.default(parseDuration(patience), patience));
}

/** For a command that opens a store of backups by itself. */
export function withStoreArgument(command: Command): Command {
  return command
    .argument("<store>", "a directory, or s3://BUCKET with $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY")
    .addOption(new Option("--endpoint <url>", "the S3 server").env("AWS_ENDPOINT_URL"))
    .option("--virtual-host", "put the bucket's name before the server's host name");
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Write a whole number, such as 3.");
  return Number(text);
}

/** The parser of an option that may be given more than once. */
export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
