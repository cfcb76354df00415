import { isDeepStrictEqual } from "node:util";
import {
  type Alias,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  type Pair,
  type ParsedNode,
  type Scalar,
  stringify,
  type YAMLMap,
  type YAMLSeq,
} from "yaml";
import { isCollection, valueAt } from "./fields.js";
import { parseText } from "./parse.js";

type Entry = Pair<ParsedNode, ParsedNode | null>;

/** Where a node stands: inside braces or brackets, and as the value of which key. */
interface Place {
  flow: boolean;
  key?: ParsedNode;
}

/** New text for a range of the old. */
export interface Splice {
  start: number;
  end: number;
  text: string;
}

/**
 * The least that must change, in order, for a text's documents to have the values `wanted`, which may only change
 * scalars, add keys and lengthen lists. An alias stays while its anchor still gives the value wanted there, and is
 * written out in full when it does not. A document for which nothing is wanted is left alone.
 */
export function findSplices(text: string, wanted: readonly unknown[]): Splice[] {
  const splicer = new Splicer(text);
  const { documents } = parseText(text);
  for (const [index, value] of wanted.entries()) {
    if (value !== undefined) splicer.document(documents[index]?.contents, value);
  }
  // The sort is stable, so of two insertions at one place, the one into the deeper map comes first.
  return splicer.splices.sort((a, b) => a.start - b.start);
}

/** The part of a text from `from` to `to`, with splices that lie within it made. */
export function applySplices(text: string, splices: readonly Splice[], from = 0, to = text.length): string {
  let position = from;
  const parts = splices.map((splice) => {
    const kept = text.slice(position, splice.start);
    position = splice.end;
    return kept + splice.text;
  });
  return parts.join("") + text.slice(position, to);
}

class Splicer {
  readonly splices: Splice[] = [];
  /** The value that each anchor had, and the value that it will have. */
  private readonly anchors = new Map<string, { before: unknown; after: unknown }>();
  private readonly newline: string;
  private readonly indent: string;
  private json = false;

  constructor(private readonly text: string) {
    this.newline = /\r?\n/.exec(text)?.[0] ?? "\n";
    this.indent = /^(?:\w+:|\{) *\r?\n([ \t]+)["\w]/m.exec(text)?.[1] ?? "  ";
  }

  document(root: ParsedNode | null | undefined, wanted: unknown): void {
    if (root && root.range[0] < root.range[1]) {
      this.json = /^[[{\s]+"/.test(this.text.slice(root.range[0], root.range[0] + 200));
      this.node(root, wanted, { flow: false });
    } else if (wanted !== null) {
      // A values file may hold nothing but comments.
      const lines = [...(/[^\n]$/.test(this.text.slice(-1)) ? [""] : []), ...this.block(wanted), ""];
      this.splice(this.text.length, this.text.length, lines.join(this.newline));
    }
  }

  /** Makes a node give `wanted`, or leaves its own value if that is undefined. Returns the value that it had. */
  private node(node: ParsedNode, wanted: unknown, place: Place): unknown {
    let before: unknown;
    if (isAlias(node)) return this.alias(node, wanted, place);
    if (isMap(node)) before = this.map(node, wanted, place);
    else if (isSeq(node)) before = this.list(node, wanted, place);
    else before = this.scalar(node, wanted, place);
    if (node.anchor) this.anchors.set(node.anchor, { before, after: wanted === undefined ? before : wanted });
    return before;
  }

  private alias(node: Alias.Parsed, wanted: unknown, place: Place): unknown {
    const { before, after } = this.anchors.get(node.source) ?? {};
    const value = wanted === undefined ? before : wanted;
    if (!isDeepStrictEqual(after, value)) this.replace(node, value, place);
    return before;
  }

  private scalar(node: Scalar.Parsed, wanted: unknown, place: Place): unknown {
    // Through JSON, as `wanted` has been: .inf is null there.
    const before: unknown = JSON.parse(JSON.stringify(node.value));
    if (wanted === undefined || isDeepStrictEqual(before, wanted)) return before;
    const [start, end] = node.range;
    const isWord = typeof wanted === "string" && /^[\w.+-]*$/.test(wanted);
    if (isWord && node.type?.startsWith("QUOTE")) this.splice(start + 1, end - 1, wanted);
    else if (typeof wanted === "string" && node.type === "BLOCK_LITERAL") this.literal(node, wanted);
    else this.replace(node, wanted, place);
    return before;
  }

  /** An inline patch, or Helm values kept as text. Its header stays, and so does each line that is still wanted. */
  private literal({ range: [start, end] }: Scalar.Parsed, wanted: string): void {
    const first = this.text.indexOf("\n", start) + 1;
    const body = this.text.slice(first, end).trimEnd();
    const margin = /^ *(?=\S)/m.exec(body)?.[0] ?? "";
    const written = new Map(body.split(/\r?\n/).map((line) => [line.slice(margin.length), line]));
    const lines = wanted.trimEnd().split("\n");
    const text = lines.map((line) => written.get(line) ?? margin + line).join(this.newline);
    this.splice(first, first + body.length, text);
  }

  private list(node: YAMLSeq.Parsed, wanted: unknown, place: Place): unknown {
    const inner = { flow: Boolean(node.flow) };
    const before = node.items.map((item, index) => this.node(item, valueAt(wanted, [index]), inner));
    const added = Array.isArray(wanted) ? wanted.slice(before.length) : [];
    const last = node.items.at(-1);
    if (added.length === 0) return before;
    if (!last) this.replace(node, added, place);
    else if (!node.flow) this.addLines(this.endOffset(last), added, this.marginUpTo(node));
    else
      this.splice(this.endOffset(last), this.endOffset(last), added.map((item) => `, ${this.inline(item)}`).join(""));
    return before;
  }

  private map(node: YAMLMap.Parsed, wanted: unknown, place: Place): unknown {
    const flow = Boolean(node.flow);
    const own = new Map(node.items.filter((entry) => !isMerge(entry)).map((entry) => [this.keyName(entry), entry]));
    const before = new Map<string, unknown>();
    const inherited = new Map<string, unknown>();
    for (const entry of node.items) {
      const name = this.keyName(entry);
      if (isMerge(entry)) {
        for (const source of isSeq(entry.value) ? entry.value.items : [entry.value]) {
          const merged = source && this.merge(source, wanted);
          for (const [key, value] of Object.entries(merged?.before ?? {})) if (!before.has(key)) before.set(key, value);
          for (const [key, value] of Object.entries(merged?.after ?? {}))
            if (!inherited.has(key)) inherited.set(key, value);
        }
        continue;
      }
      this.node(entry.key, undefined, { flow: true });
      const value = own.get(name) === entry ? valueAt(wanted, [name]) : undefined;
      before.set(name, entry.value && this.node(entry.value, value, { flow, key: entry.key }));
    }
    const missing = Object.entries(isCollection(wanted) ? wanted : {}).filter(
      ([key, value]) => !own.has(key) && !isDeepStrictEqual(inherited.get(key), value),
    );
    if (missing.length > 0) this.append(node, Object.fromEntries(missing), place);
    return Object.fromEntries(before);
  }

  /** A key of its own can override what a map inherits, but nothing can take away a key that its anchor gains. */
  private merge(source: ParsedNode, wanted: unknown): { before: unknown; after: unknown } {
    const anchor = isAlias(source) ? this.anchors.get(source.source) : undefined;
    if (anchor && Object.keys(anchor.after ?? {}).every((key) => valueAt(wanted, [key]) !== undefined)) return anchor;
    const before = this.node(source, undefined, { flow: true });
    return { before, after: before };
  }

  private keyName({ key }: Entry): string {
    return String((isAlias(key) ? this.anchors.get(key.source)?.before : isScalar(key) ? key.value : key) ?? "");
  }

  private replace(node: ParsedNode, value: unknown, { flow, key }: Place): void {
    const [start, end] = node.range;
    const afterColon = key ? this.text.indexOf(":", key.range[1]) + 1 : start;
    if (flow || !isCollection(value) || Object.keys(value).length === 0) {
      const text = this.inline(value, key && this.marginBefore(key));
      if (start < end) this.splice(start, end, text);
      else this.splice(afterColon, afterColon, ` ${text}`);
    } else if (key) {
      // The lines go below, so that a comment stays on the line that it was written on.
      const isAlone = start < end && this.marginBefore(node) !== undefined;
      const gap = isAlone ? this.lineBefore(node).length + this.newline.length : Number(this.text[start - 1] === " ");
      if (start < end) this.splice(start - gap, end, "");
      this.addLines(start < end ? end : afterColon, value, this.marginUpTo(key) + this.indent);
    } else {
      // A comment may follow on this line, and would become a part of a block scalar.
      this.splice(start, end, this.block(value, false).join(this.newline + this.marginUpTo(node)));
    }
  }

  private append(map: YAMLMap.Parsed, entries: Record<string, unknown>, place: Place): void {
    const last = map.items.at(-1);
    if (!last) {
      this.replace(map, entries, place);
      return;
    }
    const end = this.endOffset(last.value ?? last.key);
    if (map.flow) {
      const margin = this.marginBefore(last.key);
      const gap = margin === undefined ? " " : this.newline + margin;
      for (const [key, value] of Object.entries(entries)) {
        this.splice(end, end, `,${gap}${this.inline(key)}: ${this.inline(value, margin)}`);
      }
      return;
    }
    const margin = this.marginUpTo(map);
    if (end === this.text.length && endsInBlockScalar(map)) {
      // A line break after it would become a part of its value.
      const [start] = last.key.range;
      this.splice(start, start, [...this.block(entries), ""].join(this.newline + margin));
    } else this.addLines(end, entries, margin);
  }

  private addLines(onLine: number, value: unknown, margin: string): void {
    const lineEnd = /\r?\n|$/g;
    lineEnd.lastIndex = onLine;
    const { index: at = onLine, 0: newline } = lineEnd.exec(this.text) ?? {};
    this.splice(at, at, ["", ...this.block(value)].join((newline || this.newline) + margin));
  }

  private block(value: unknown, blockQuote: "literal" | false = "literal"): string[] {
    const options = { version: "1.1", indent: this.indent.length, lineWidth: 0, blockQuote } as const;
    return stringify(value, options).trimEnd().split("\n");
  }

  /** JSON is laid out over lines if its neighbours are, which `margin` tells. */
  private inline(value: unknown, margin?: string): string {
    if (!this.json) {
      const style = { collectionStyle: "flow", flowCollectionPadding: false, doubleQuotedAsJSON: true } as const;
      const oneLine = !JSON.stringify(value).includes("\\n");
      return oneLine ? stringify(value, { version: "1.1", lineWidth: 0, ...style }).trimEnd() : JSON.stringify(value);
    }
    if (margin === undefined) return JSON.stringify(value);
    return JSON.stringify(value, null, this.indent).replaceAll("\n", this.newline + margin);
  }

  /** Where a node's last character ends. Its own range may take in the comments and line breaks after it. */
  private endOffset(node: ParsedNode): number {
    let end = lastLeaf(node).range[1];
    if (this.text[end - 1] === "\n") end -= this.text[end - 2] === "\r" ? 2 : 1;
    return end;
  }

  /** Spaces up to a node's column. */
  private marginUpTo(node: ParsedNode): string {
    return " ".repeat(this.lineBefore(node).length);
  }

  /** A node's indentation, if it is the first thing on its line. */
  private marginBefore(node: ParsedNode): string | undefined {
    return /^[ \t]*$/.exec(this.lineBefore(node))?.[0];
  }

  private lineBefore({ range: [start] }: ParsedNode): string {
    return this.text.slice(this.text.lastIndexOf("\n", start) + 1, start);
  }

  private splice(start: number, end: number, text: string): void {
    this.splices.push({ start, end, text });
  }
}

function isMerge({ key }: Entry): boolean {
  return isScalar(key) && key.source === "<<" && key.type === "PLAIN";
}

function lastLeaf(node: ParsedNode): ParsedNode {
  if (isAlias(node) || isScalar(node) || node.flow) return node;
  const last = isMap(node) ? (node.items.at(-1)?.value ?? node.items.at(-1)?.key) : node.items.at(-1);
  return last ? lastLeaf(last) : node;
}

function endsInBlockScalar(node: ParsedNode): boolean {
  const leaf = lastLeaf(node);
  return isScalar(leaf) && Boolean(leaf.type?.startsWith("BLOCK"));
}
