/** The signals by which a person or a terminal ends a command. */
export const endingSignals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
