import { once } from "node:events";
import { type ManagerOptions, withManager } from "../../../client/session.js";
import type { Caller } from "../../../dashboard/caller.js";
import { serveDashboard } from "../../../dashboard/server.js";
import { messageOf } from "../../../errors.js";
import { note } from "../../output.js";

export function runDashboard(options: ManagerOptions & { address: string; port: number }): Promise<void> {
  return withManager(options, async ({ client }, explain) => {
    const caller: Caller = { client, options, explain: (error) => explain(error).then(messageOf) };
    const stop = new AbortController();
    try {
      const { link } = await serveDashboard(caller, options, stop.signal);
      const ended = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
      console.log(link);
      note("Whoever has this link acts as you. Ctrl-C ends the dashboard, and the link with it.");
      if (!/^(127\.|::1$)/.test(options.address)) {
        note(`Warning: ${options.address} is not loopback, and this is plain HTTP. An SSH tunnel is safer.`);
      }
      await ended;
    } finally {
      stop.abort();
    }
  });
}
