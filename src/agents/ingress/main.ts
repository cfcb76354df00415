import { readSealKeys } from "../../bootstrap/seal.js";
import { parseDuration } from "../../time.js";
import { runAgent, setting } from "../runtime.js";
import { runIngress } from "./agent.js";

runAgent(async (client, stop) => {
  const settings = {
    address: setting("INGRESS_ADDRESS"),
    hostname: setting("INGRESS_HOSTNAME"),
    host: setting("LISTEN_ADDRESS"),
    httpPort: Number(setting("HTTP_PORT")),
    httpsPort: Number(setting("HTTPS_PORT")),
    // An earlier edition of the Addon does not set it.
    withoutProxyHeader: process.env.PROXY_PROTOCOL === "false",
    healthPort: Number(setting("HEALTH_PORT")),
    admissionPort: Number(setting("ADMISSION_PORT")),
    folder: setting("RUN_FOLDER"),
    keys: readSealKeys(),
    lameDuckMs: parseDuration(setting("LAME_DUCK")),
    drainMs: parseDuration(setting("DRAIN")),
  };
  await runIngress(client, settings, stop);
});
