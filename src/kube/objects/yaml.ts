import {
  type CST,
  type Document,
  isAlias,
  isCollection,
  isPair,
  isScalar,
  Lexer,
  type LineCounter,
  Parser,
} from "yaml";

export interface YamlLimits {
  tokens: number;
  depth: number;
}

/** Why a text was not read to its end. The caller knows the file's name, and adds it. */
export class YamlRefusal extends Error {
  constructor(
    readonly reason: "syntax" | "limit",
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

/**
 * What a `Composer` needs, with offsets into `text` as it is. The library builds a whole tree before it objects to
 * anything, so this stops at the first token that is stray or past a limit.
 */
export function* boundedTokens(text: string, lines: LineCounter, limits: YamlLimits): Iterable<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  const past = (message: string) => new YamlRefusal("limit", parser.offset, message);
  lines.addNewLine(0);
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === "error") throw new YamlRefusal("syntax", token.offset, token.message);
      yield token;
    }
    if (++count > limits.tokens) throw past(`more than ${limits.tokens} YAML tokens. Split it into smaller files.`);
    if (parser.stack.length > limits.depth) {
      throw past(`nested more than ${limits.depth} levels deep. Check its brackets.`);
    }
  }
  yield* parser.end();
}

/**
 * Passes the documents on until their aliases, written out, would add more than `most` values and characters to the
 * whole text. The library's `maxAliasCount` holds for each document apart, and overlooks merges and empty collections.
 */
export function* boundedAliases(documents: Iterable<Document.Parsed>, most: number): Iterable<Document.Parsed> {
  const anchored = new Map<string, number>();
  let added = 0;
  const measure = (node: unknown): number => {
    if (isPair(node)) return measure(node.key) + measure(node.value);
    if (isAlias(node)) {
      const size = anchored.get(node.source) ?? 0;
      added += size;
      if (added <= most) return size;
      const message = `cannot expand its aliases: they come to more than ${most} characters. Write the values out.`;
      throw new YamlRefusal("limit", node.range?.[0] ?? 0, message);
    }
    if (!isScalar(node) && !isCollection(node)) return 0;
    // An alias inside its own anchor has no end.
    if (node.anchor) anchored.set(node.anchor, Number.POSITIVE_INFINITY);
    const size = isScalar(node)
      ? 1 + String(node.value).length
      : node.items.reduce<number>((sum, item) => sum + measure(item), 1);
    if (node.anchor) anchored.set(node.anchor, size);
    return size;
  };
  for (const document of documents) {
    anchored.clear();
    measure(document.contents);
    yield document;
  }
}
