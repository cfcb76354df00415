/** `1 machine`, `2 machines`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** `a, b, c and 47 more`. A message names only a few of a list that can grow, so that it stays one readable line. */
export function shortList(names: readonly string[], most = 5): string {
  const more = names.length - most;
  return more > 1 ? `${names.slice(0, most).join(", ")} and ${more} more` : names.join(", ");
}

/** The way out of a name that is not on offer. */
export function chooseFrom(choices: readonly string[]): string {
  return `Choose from: ${shortList(choices, 20) || "(none)"}`;
}
