import { closest, distance } from "fastest-levenshtein";
import { chooseFrom } from "../words.js";

/** The way out of a misspelling: the nearest choice if one is near, or else all of them. */
export function suggestion(word: string, choices: string[]): string {
  const lower = choices.map((choice) => choice.toLowerCase());
  const nearest = closest(word.toLowerCase(), lower);
  if (distance(word.toLowerCase(), nearest) > Math.max(2, word.length / 3)) return chooseFrom(choices);
  return `Did you mean "${choices[lower.indexOf(nearest)]}"?`;
}
