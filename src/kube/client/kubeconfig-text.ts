import { legacyHookDecode as decode } from "@exodus/bytes/encoding-lite.js";
import { Composer, isScalar, LineCounter, visit } from "yaml";
import { isRecord } from "../objects/merge-patch.js";
import { boundedAliases, boundedTokens, YamlRefusal } from "../objects/yaml.js";

/** Room for a kubeconfig of several thousand clusters. */
const limits = { tokens: 1_000_000, depth: 64, aliased: 10_000_000 };

/** A kubeconfig's content, as kubectl reads it. An error gives the line and never its text, which may hold a token. */
export function parseKubeconfig(bytes: Uint8Array): unknown {
  const lines = new LineCounter();
  const composer = new Composer({ uniqueKeys: false, logLevel: "silent" });
  try {
    const tokens = boundedTokens(decode(bytes).replace(/\r\n?/g, "\n"), lines, limits);
    const [document] = boundedAliases(composer.compose(tokens), limits.aliased);
    if (!document) return undefined;
    const [flaw] = document.errors;
    if (flaw) throw new YamlRefusal("syntax", flaw.pos[0], flaw.message);
    visit(document, {
      // A map may have several merge keys, and each must outlast the conversion.
      Pair(position, { key }) {
        if (isScalar(key) && key.type === "PLAIN" && key.value === "<<") key.value = `<<${position}`;
      },
    });
    return merged(document.toJS({ maxAliasCount: -1 }));
  } catch (error) {
    if (!(error instanceof YamlRefusal)) throw new Error("an alias has no anchor. Quote a value that starts with *.");
    const cause = error.reason === "syntax" ? "not valid YAML. Check indentation, colons and quotes." : error.message;
    throw new Error(`line ${lines.linePos(error.offset).line}: ${cause}`);
  }
}

/** In kubectl, unlike YAML's specification, a merge key overrides the keys before it. Both must pick one namespace. */
function merged(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(merged);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).flatMap(([key, item]) =>
    key.startsWith("<<")
      ? [merged(item)].flat().filter(isRecord).reverse().flatMap(Object.entries)
      : [[key, merged(item)]],
  );
  return Object.fromEntries(entries);
}
