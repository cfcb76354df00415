import { Writable } from "node:stream";
import { stripVTControlCharacters, styleText } from "node:util";
import type { Progress } from "../host/steps.js";
import { formatDuration } from "../time.js";

type Output = Pick<NodeJS.WriteStream, "write"> & { isTTY?: boolean; columns?: number };
type Colour = "green" | "red" | "yellow" | "cyan" | "dim" | "bold";

interface Display {
  detail: Progress;
  /** Clears the way for the step's last line. */
  end(): void;
}

function paint(colour: Colour, text: string, output: Output = process.stderr): string {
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

/** Runs one step of long work, and ends its line with a tick or a cross. Steps run one after another. */
export async function step<T>(
  name: string,
  work: (detail: Progress) => Promise<T>,
  output: Output = process.stderr,
): Promise<T> {
  const [title, began] = [escapeControls(name), Date.now()];
  const elapsed = (): string => formatDuration(Date.now() - began);
  const display = (isTerminal(output) ? liveLine : plainLines)(title, elapsed, output);
  let mark = paint("red", "✗", output);
  try {
    const result = await work(display.detail);
    mark = paint("green", "✓", output);
    return result;
  } finally {
    display.end();
    output.write(`${mark} ${title} ${paint("dim", `(${elapsed()})`, output)}\n`);
  }
}

function isTerminal(output: Output): boolean {
  return output.isTTY === true && process.env.TERM !== "dumb";
}

const spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const eraseLine = "\r\x1b[K";

function liveLine(title: string, elapsed: () => string, output: Output): Display {
  let frame = 0;
  let doing = "";
  const draw = (): void => {
    // A line that wrapped could not be erased.
    const text = `${title} (${elapsed()}) ${doing}`.slice(0, (output.columns || 80) - 3);
    const wheel = paint("cyan", spinner.charAt(frame++ % spinner.length), output);
    const rest = paint("dim", text.slice(title.length), output);
    output.write(`${eraseLine}${wheel} ${text.slice(0, title.length)}${rest}`);
  };
  draw();
  const timer = setInterval(draw, 100).unref();
  return {
    detail(text) {
      doing = oneLine(text);
    },
    end() {
      clearInterval(timer);
      output.write(eraseLine);
    },
  };
}

function plainLines(title: string, elapsed: () => string, output: Output): Display {
  let last = "";
  output.write(`• ${title} ...\n`);
  return {
    detail(text) {
      if (text !== last) output.write(`  ${elapsed().padStart(5)}  ${oneLine(text)}\n`);
      last = text;
    },
    end() {},
  };
}
