/** Told what a long job is doing, a line at a time. */
export type Progress = (line: string) => void;

/** Runs one step of long work, and may show it. */
export type Steps = <T>(title: string, work: (detail: Progress) => Promise<T>) => Promise<T>;

export const quietly: Steps = (_, work) => work(() => {});
