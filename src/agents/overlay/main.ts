import { runAgent, setting } from "../runtime.js";
import { runOverlay } from "./agent.js";

runAgent(async (client, stop) => {
  const settings = {
    nodeName: setting("NODE_NAME"),
    podRange: setting("POD_RANGE"),
    cniFolder: setting("CNI_FOLDER"),
    runFolder: setting("RUN_FOLDER"),
    attachmentsFolder: setting("ATTACHMENTS_FOLDER"),
    metadataAddress: setting("METADATA_ADDRESS"),
    // An earlier edition of the Addon does not set it.
    withoutProxyHeader: process.env.PROXY_PROTOCOL === "false",
    sysctlFolder: setting("SYSCTL_FOLDER"),
    healthPort: Number(setting("HEALTH_PORT")),
  };
  await runOverlay(client, settings, stop);
});
