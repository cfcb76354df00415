/** A failure that a person can act on. Its message names the thing, the cause and the way out. Exit status 1. */
export class Failure extends Error {}

/** Wrong usage or bad input: nothing was changed. Exit status 2. */
export class InputError extends Failure {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** For `.catch`: an error of this class gives undefined, and any other is thrown again. */
export function ignoreError(type: typeof Failure): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof type)) throw error;
  };
}
