import { type Line, readPieces, splitLines } from "./lines.js";

/** As `gcloud logging read --format=json` and `jq` begin, perhaps under a title. */
const jsonDocument = /^(?:[^\n{["]*\n){0,20}[ \t]*(\[\s*\{|\{[ \t]*[\r\n])/;

/** The lines of a log or, if it is a JSON array or indented JSON, its objects. */
export function readRecords(file: string, longest: number): AsyncGenerator<Line, void, void> {
  return readPieces(file, (start) => (jsonDocument.test(start) ? splitObjects(longest) : splitLines(longest)));
}

/** Finds where each outermost object ends, so that an array of any size is read in little memory. */
function splitObjects(longest: number): (chunk?: string) => Generator<Line> {
  let [line, firstLine, depth, inString, escaped, held] = [1, 1, 0, false, false, ""];
  return function* (chunk) {
    if (chunk === undefined) {
      if (depth > 0) yield { number: firstLine, text: held };
      return;
    }
    let from = 0;
    for (let at = 0; at < chunk.length; at++) {
      const character = chunk[at];
      if (character === "\n") line++;
      if (inString) [inString, escaped] = [escaped || character !== '"', !escaped && character === "\\"];
      else if (character === '"') inString = true;
      else if (character === "{" && depth++ === 0) [from, firstLine, held] = [at, line, ""];
      else if (character === "}" && depth > 0 && --depth === 0) {
        const text = held + chunk.slice(from, at + 1);
        yield { number: firstLine, text: text.length <= longest ? text : undefined };
      }
    }
    if (depth > 0 && held.length <= longest) held += chunk.slice(from);
  };
}
