import { createReadStream } from "node:fs";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { InputError, messageOf } from "../errors.js";

export interface Line {
  number: number;
  /** Without the space around it. Missing if the line is over the limit. */
  text?: string;
}

/** How much may pass without a line end before the file is taken for something other than text. */
const longestSkippedLine = 64 * 2 ** 20;

/** Takes a text chunk by chunk, and nothing at its end. Gives the pieces that each chunk completes. */
type Splitter = (chunk?: string) => Iterable<Line>;

/** Reads a file or pipe, gzipped or not, and cuts it up with the splitter that `splitterFor` picks from its start. */
export async function* readPieces(
  file: string,
  splitterFor: (start: string) => Splitter,
): AsyncGenerator<Line, void, void> {
  const decoder = new TextDecoder();
  let split: Splitter | undefined;
  let number = 0;
  let sincePiece = 0;
  try {
    for await (const bytes of readBytes(file)) {
      const chunk = decoder.decode(bytes, { stream: true });
      split ??= splitterFor(chunk);
      sincePiece += bytes.length;
      for (const piece of split(chunk)) {
        [number, sincePiece] = [piece.number, 0];
        yield piece;
      }
      if (sincePiece > longestSkippedLine) throw new Error("it goes on for 64 MiB without a line end");
    }
  } catch (error) {
    throw new InputError(`${file}: cannot be read${number > 0 ? ` past line ${number}` : ""}: ${messageOf(error)}`);
  }
  yield* split?.() ?? [];
}

/** Unlike `readline`, it never holds more of a line than `longest`. */
export function splitLines(longest: number): Splitter {
  let number = 0;
  let partial = "";
  let discarded = 0;
  const line = (text: string): Line => {
    const fits = discarded + text.length <= longest;
    discarded = 0;
    return { number: ++number, text: fits ? text.trim() : undefined };
  };
  return (chunk) => {
    if (chunk === undefined) return partial ? [line(partial)] : [];
    // A carriage return at the very end may be the first half of a line end.
    const texts = (partial + chunk).split(/\r?\n|\r(?!$)/);
    partial = texts.pop() ?? "";
    const lines = texts.map(line);
    if (partial.length > longest) [discarded, partial] = [discarded + partial.length - 1, partial.slice(-1)];
    return lines;
  };
}

async function* readBytes(file: string): AsyncGenerator<Buffer, void, void> {
  const stream = createReadStream(file);
  try {
    const rest = stream[Symbol.asyncIterator]();
    const first: IteratorResult<Buffer> = await rest.next();
    if (first.done) return;
    const whole = async function* () {
      yield first.value;
      yield* rest;
    };
    const gzipped = first.value[0] === 0x1f && first.value[1] === 0x8b;
    // An error reaches the reader through the last stream, so the callback has nothing to do.
    yield* gzipped ? pipeline(whole(), createGunzip(), () => {}) : whole();
  } finally {
    stream.destroy();
  }
}
