import type { Command } from "commander";
import { Failure } from "../../errors.js";
import { oneLine, printMarked } from "../progress.js";

const marks = { ok: "✓", warning: "!", failed: "✗" };

export function register(program: Command): void {
  program
    .command("doctor")
    .description("check that this host can run Sendan, and that the manager is well")
    .action(async () => {
      const { doctor } = await import("../../manager/embedded/doctor.js");
      const findings = await doctor();
      const width = Math.max(...findings.map(({ name }) => name.length));
      for (const { name, status, message } of findings) {
        printMarked(`${marks[status]} ${name.padEnd(width)}  ${oneLine(message)}`);
      }
      const blocking = findings.filter(({ status }) => status === "failed").map(({ name }) => name);
      if (blocking.length > 0)
        throw new Failure(`\nSendan cannot work until this is put right: ${blocking.join(", ")}`);
    });
}
