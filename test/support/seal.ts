import { type SealRole, sealKeys } from "../../src/bootstrap/seal.js";

/** What a node of this role holds, in a test that has no cluster. */
export const keysOf = (role: SealRole) => sealKeys({ joinTokens: "of a test" }, role);
