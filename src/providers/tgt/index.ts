export { checkRecords } from "./accounts.js";
export { startStorage, stopStorage, storagePackages } from "./daemon.js";
export { readStorageEndpoint } from "./identity.js";
