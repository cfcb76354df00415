import { Clusters } from "../../../api/cluster.js";
import { Providers } from "../../../api/provider.js";
import { existing, type ManagerOptions, withManager } from "../../../client/session.js";
import { providerFindings } from "../../../domain/provider-findings.js";
import { Failure } from "../../../errors.js";
import type { Finding } from "../../../host/findings.js";
import { oneLine, printMarked } from "../../output.js";

const marks = { ok: "✓", warning: "!", failed: "✗" };

function checkProvider(name: string, options: ManagerOptions): Promise<Finding[]> {
  return withManager(options, async (session) =>
    providerFindings(await existing(session, Providers, name), await session.client.list(Clusters)),
  );
}

export async function printFindings(provider: string | undefined, options: ManagerOptions): Promise<void> {
  const findings = await (provider
    ? checkProvider(provider, options)
    : (await import("../../../manager/embedded/doctor.js")).doctor());
  const width = Math.max(...findings.map(({ name }) => name.length));
  for (const { name, status, message } of findings) {
    printMarked(`${marks[status]} ${name.padEnd(width)}  ${oneLine(message)}`);
  }
  const blocking = findings.filter(({ status }) => status === "failed").map(({ name }) => name);
  if (blocking.length > 0)
    throw new Failure(`\nSendan cannot work until this is put right: ${[...new Set(blocking)].join(", ")}`);
}
