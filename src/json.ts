/** Undefined if the text is not JSON. The parser's own message would quote the text, which may hold secrets. */
export function parseJson(text = ""): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
