/** The embedded manager's own users. */
export const [adminUser, controllersUser] = ["sendan-admin", "sendan-controllers"] as const;

/** No person's name or group may start with these, however they log in. */
export const reservedPrefixes = ["system:", adminUser, controllersUser];
