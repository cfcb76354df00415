// What commands print, made safe for a terminal.
import { Writable } from "node:stream";
import { stripVTControlCharacters, styleText } from "node:util";

export type Output = Pick<NodeJS.WriteStream, "write"> & { isTTY?: boolean; columns?: number };
type Colour = "green" | "red" | "yellow" | "cyan" | "dim" | "bold";

export function isTerminal(output: Output): boolean {
  return output.isTTY === true && process.env.TERM !== "dumb";
}

export function paint(colour: Colour, text: string, output: Output = process.stderr): string {
  return isTerminal(output) && !process.env.NO_COLOR ? styleText(colour, text, { validateStream: false }) : text;
}

/** Text from elsewhere, made safe to show as part of one line. */
export function oneLine(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/[\p{Cc} ]+/gu, " ")
    .trim();
}

/**
 * Spells out the control characters that a terminal would obey, apart from tabs and line ends. JSON, and YAML within
 * double quotes, read the spelling as the character.
 */
export function escapeControls(text: string): string {
  const spelled = (control: string): string => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/(?![\t\n]|\r\n)\p{Cc}/gu, spelled);
}

/** A console through which no text, whoever wrote it, can steer the terminal. */
export function escapingConsole(): Console {
  const escaping = (output: Output): Writable =>
    new Writable({
      write(chunk, _, done) {
        output.write(escapeControls(String(chunk)));
        done();
      },
    });
  return new console.Console(escaping(process.stdout), escaping(process.stderr));
}

const markColours: Record<string, Colour> = { "✓": "green", "✗": "red", "…": "yellow", "!": "yellow" };

/** Prints a result, and colours the mark that starts a line or a branch of a tree. */
export function printMarked(text: string): void {
  const painted = (mark: string): string => paint(markColours[mark] ?? "bold", mark, process.stdout);
  process.stdout.write(`${escapeControls(text).replace(/(?<=^[ │├└─]*)[✓✗…!]/gm, painted)}\n`);
}

/** A path as it must be typed in a command that is printed for people to paste. */
export function typedPath(path: string): string {
  return /^[\w@%+=:,./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}

/** Tells the person something that is not the command's result. */
export function note(text = ""): void {
  process.stderr.write(`${escapeControls(text)}\n`);
}
