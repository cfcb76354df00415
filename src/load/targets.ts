import { createReadStream, existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { z } from "zod";
import { InputError, messageOf } from "../errors.js";
import { checkedHeader, parseHeader } from "./headers.js";
import { readPieces, splitLines } from "./lines.js";
import type { Header, LoadRequest, LoadSource } from "./plan.js";
import { describeSkipped, type Findings } from "./report.js";
import { parseReference, pathUnder } from "./url.js";

const MiB = 2 ** 20;
const limits = { line: MiB, lines: 1_000_000, bytes: 64 * MiB };

interface Target {
  line: number;
  method: string;
  url: string;
  headers: Header[];
  body?: Buffer;
}

const jsonTarget = z.object({
  method: z.string().regex(/^[A-Za-z-]+$/),
  url: z.string(),
  header: z.record(z.string(), z.union([z.array(z.string()), z.string()])).nullish(),
  body: z.base64().nullish(),
});

/** The requests of a vegeta target file, aimed at `url` whatever hosts the file names. */
export async function readTargets(
  { file, methods }: Extract<LoadSource, { kind: "targets" }>,
  url: URL,
  findings: Findings,
): Promise<LoadRequest[]> {
  const requests: LoadRequest[] = [];
  for (const { line, method, url: text, headers, body } of await new TargetFile(file).read()) {
    const where = `${file}:${line}`;
    const reference = parseReference(text, url);
    if (!reference) throw new InputError(`${where}: not an HTTP URL or a path. Write http://host/path or /path.`);
    if (method === "CONNECT") throw new InputError(`${where}: CONNECT opens a tunnel to another host. Remove it.`);
    if (reference.host && reference.host !== url.host) {
      findings.notes.add(`${file} names other hosts than ${url.host}. Only their paths were used.`);
    }
    const path = pathUnder(url, reference);
    if (methods && !methods.includes(method)) findings.skip("method", line);
    else if (!path) findings.skip("other_host", line);
    else requests.push({ method, path, headers, body });
  }
  if (requests.length > 0) return requests;
  const skipped = describeSkipped(findings.skipped, findings.firstLine).join("; ");
  throw new InputError(`${file}: no target to send. ${skipped ? `Skipped: ${skipped}.` : 'Write one as "GET /path".'}`);
}

/** Reads both of vegeta's formats: a request line with headers and an `@body` below it, and a JSON object a line. */
class TargetFile {
  readonly #targets: Target[] = [];
  readonly #bodies = new Map<string, Buffer>();
  #bytesLeft = limits.bytes;

  constructor(private readonly file: string) {}

  async read(): Promise<Target[]> {
    for await (const { number: line, text } of readPieces(this.file, () => splitLines(limits.line))) {
      const where = `${this.file}:${line}`;
      if (text === undefined) throw new InputError(`${where}: the line is over 1 MiB. Put a large body in an @file.`);
      if (line > limits.lines) throw new InputError(`${where}: the limit is ${limits.lines} lines. Split the file.`);
      this.#spend(text.length, where);
      if (text === "" || text.startsWith("#")) continue;

      const [, method, url] = /^([A-Za-z-]+)\s+([^:\s].*)$/.exec(text) ?? [];
      const last = this.#targets.at(-1);
      if (text.startsWith("{")) this.#targets.push({ line, ...parseJsonTarget(text, where) });
      else if (method && url) this.#targets.push({ line, method: method.toUpperCase(), url: bare(url), headers: [] });
      else if (!last || last.body || /^(https?:)?\//i.test(text)) {
        throw new InputError(`${where}: expected "METHOD URL", or one JSON object a line, in UTF-8 text.`);
      } else if (text.startsWith("@")) last.body = await this.#body(text.slice(1).trim(), where);
      else last.headers.push(parseHeader(text, where));
    }
    return this.#targets;
  }

  /** vegeta looks in the working folder. People often mean the target file's, so that comes second. */
  async #body(name: string, where: string): Promise<Buffer> {
    const path = existsSync(name) ? resolve(name) : resolve(dirname(this.file), name);
    const known = this.#bodies.get(path);
    if (known) return known;
    const body = await buffer(createReadStream(path, { end: this.#bytesLeft })).catch((error) => {
      throw new InputError(`${where}: cannot read the body: ${messageOf(error)}`);
    });
    this.#spend(body.length, where);
    this.#bodies.set(path, body);
    return body;
  }

  #spend(bytes: number, where: string): void {
    this.#bytesLeft -= bytes;
    if (this.#bytesLeft < 0) throw new InputError(`${where}: the targets and their bodies pass the limit of 64 MiB.`);
  }
}

/** A request line that was pasted from a browser or a log ends in its protocol. */
function bare(url: string): string {
  return url.replace(/\sHTTP\/[\d.]+$/, "").trimEnd();
}

function parseJsonTarget(text: string, where: string): Omit<Target, "line"> {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw new InputError(`${where}: not valid JSON. Write one whole object a line, and a request's body as @file.`);
  }
  const { data, error } = jsonTarget.safeParse(json);
  if (!data) {
    const [issue] = error.issues;
    throw new InputError(`${where}: ${issue?.path.join(".")}: ${issue?.message}`);
  }
  const headers = Object.entries(data.header ?? {}).flatMap(([name, values]) =>
    [values].flat().map((value) => checkedHeader(name, value, where)),
  );
  const body = data.body ? Buffer.from(data.body, "base64") : undefined;
  return { method: data.method.toUpperCase(), url: data.url, headers, body };
}
