import { Failure } from "../../../errors.js";
import { doctor } from "../../../manager/embedded/doctor.js";
import { oneLine, printMarked } from "../../output.js";

const marks = { ok: "✓", warning: "!", failed: "✗" };

export async function printFindings(): Promise<void> {
  const findings = await doctor();
  const width = Math.max(...findings.map(({ name }) => name.length));
  for (const { name, status, message } of findings) {
    printMarked(`${marks[status]} ${name.padEnd(width)}  ${oneLine(message)}`);
  }
  const blocking = findings.filter(({ status }) => status === "failed").map(({ name }) => name);
  if (blocking.length > 0) throw new Failure(`\nSendan cannot work until this is put right: ${blocking.join(", ")}`);
}
