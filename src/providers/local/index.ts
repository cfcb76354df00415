export { consoleCommand, dnsAddress } from "./access.js";
export { checkHost, hostPackages } from "./host-check.js";
export { ensureKernelSettings } from "./kernel-settings.js";
export { loadsFolder, registryTarget } from "./registry.js";
export { purgeCloud, stopCloud } from "./shutdown.js";
export { readState } from "./state.js";
