export { consoleCommand, dnsAddress } from "./access.js";
export { checkHost, hostPackages } from "./host-check.js";
export { loadsFolder, registryTarget } from "./registry.js";
export { ensureKernelSettings } from "./kernel-settings.js";
export { purgeCloud, stopCloud } from "./shutdown.js";
export { readState } from "./state.js";
