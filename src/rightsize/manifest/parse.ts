import {
  Composer,
  type Document,
  LineCounter,
  type Scalar,
  type ScalarTag,
  visit,
  type YAMLMap,
  type YAMLSeq,
} from "yaml";
import { boundedAliases, boundedTokens, YamlRefusal } from "../../kube/objects/yaml.js";

/** Kubernetes reads YAML 1.1, where `0644` is octal and `on` is true. It leaves dates as text, as YAML 1.2 does. */
const kubernetesScalars: ScalarTag[] = [
  { tag: "tag:yaml.org,2002:int", default: true, test: /^0[0-7]+$/, resolve: (text) => Number.parseInt(text, 8) },
  {
    tag: "tag:yaml.org,2002:bool",
    default: true,
    test: /^(?:[yYnN]|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)$/,
    resolve: (text) => /^(y|on)/i.test(text),
  },
];

/** Wider than those of `sendan apply`: a rendered chart holds thousands of objects, and the schemas of its CRDs. */
const limits = { tokens: 1_000_000, depth: 128 };

/** What aliases may add to a text, in values and characters. It follows the text's length, and so does the cost. */
function aliasAllowance(text: string): number {
  return Math.min(200_000 + 20 * text.length, 10_000_000);
}

interface Parsed {
  /** A document with a mistake has `errors`, and the others are still good. */
  documents: Document.Parsed[];
  lineAt: (offset: number) => number;
  /** Why there are no documents at all. After a `limit`, the text may well be valid. */
  refusal?: YamlRefusal;
}

/** Parses YAML or JSON as kubectl does. A key that is given twice has its last value. */
export function parseText(text: string): Parsed {
  const lines = new LineCounter();
  const lineAt = (offset: number) => lines.linePos(offset).line;
  const composer = new Composer({
    merge: true,
    uniqueKeys: false,
    logLevel: "error",
    customTags: (tags) => [...kubernetesScalars, ...tags],
  });
  try {
    const composed = composer.compose(boundedTokens(text, lines, limits));
    return { documents: [...boundedAliases(composed, aliasAllowance(text))], lineAt };
  } catch (error) {
    if (!(error instanceof YamlRefusal)) throw error;
    return { documents: [], lineAt, refusal: error };
  }
}

/** A document's value. Parts that the text shares through an anchor are separate copies here. */
export function plainValue(document: Document.Parsed): unknown {
  const [error] = document.errors;
  if (error) throw error;
  // The library looks for each alias's anchor from the start of the document, which takes quadratic time.
  const anchored = new Map<string, Scalar | YAMLMap | YAMLSeq>();
  visit(document, {
    Alias: (_, alias) => {
      const anchor = anchored.get(alias.source);
      alias.resolve = () => anchor;
    },
    Value: (_, node) => {
      if (node.anchor) anchored.set(node.anchor, node);
    },
  });
  return JSON.parse(JSON.stringify(document.toJS({ maxAliasCount: -1 }) ?? null));
}

/** The value of each document, and undefined for one with a mistake. */
export function plainValues(text: string): unknown[] {
  return parseText(text.replace(/^\uFEFF/, "")).documents.map((document) => {
    try {
      return plainValue(document);
    } catch {
      return undefined;
    }
  });
}
