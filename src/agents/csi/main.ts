import { readSealKeys } from "../../bootstrap/seal.js";
import { runAgent, setting } from "../runtime.js";

// Each half loads only its own code: the controller has no use for gRPC.
runAgent(async (client, stop) => {
  const nodeName = setting("NODE_NAME");
  if (setting("PART") === "controller") {
    const { runController } = await import("./controller/run.js");
    return runController(
      client,
      { nodeName, credentialsFolder: setting("CREDENTIALS_FOLDER"), keys: readSealKeys() },
      stop,
    );
  }
  const { runNode } = await import("./node/run.js");
  return runNode(client, { nodeName, healthPort: Number(setting("HEALTH_PORT")) }, stop);
});
