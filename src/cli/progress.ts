import type { Progress } from "../host/steps.js";
import { formatDuration } from "../time.js";
import { escapeControls, isTerminal, type Output, oneLine, paint } from "./output.js";

interface Display {
  detail: Progress;
  /** Clears the way for the step's last line. */
  end(): void;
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
