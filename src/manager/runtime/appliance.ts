// The load-balancer appliance that comes with Sendan, for the command line.
export { startAppliance, stopAppliance } from "../../providers/local/appliance/index.js";
export type { ApplianceSettings } from "../../providers/local/appliance/settings.js";

/** The Debian packages that it runs. */
export const appliancePackages = ["haproxy", "iproute2", "nftables"];
