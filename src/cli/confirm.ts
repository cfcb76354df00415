import { createInterface } from "node:readline/promises";
import { Failure, InputError } from "../errors.js";
import { escapeControls } from "./output.js";

/** Has the person type the cluster's name, which a reflex `y` in the wrong terminal does not do. */
export async function confirmByName(warning: string, name: string, what = "its name"): Promise<void> {
  if (!process.stdin.isTTY) throw new InputError(`${warning} There is no terminal to ask on. Add --yes to confirm.`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const asked = terminal.question(escapeControls(`${warning}\nType ${what} to go on: `)).catch(() => "");
  const answer = await Promise.race([asked, closed]);
  terminal.close();
  if (answer.trim() !== name) throw new Failure(`That is not "${name}". Nothing was changed.`);
}
