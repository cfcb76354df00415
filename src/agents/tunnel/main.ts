import { readFileSync } from "node:fs";
import { ports } from "../../bootstrap/ports.js";
import { Client } from "../../kube/client/client.js";
import { credentialsFromFiles } from "../../kube/client/in-cluster.js";
import { runAgent, setting } from "../runtime.js";
import { runTunnelAgent } from "./agent.js";
import { untilEtcdListens } from "./etcd-wait.js";
import { isNewMember, seed } from "./seed.js";
import { runServer } from "./server.js";

const pair = (path: string) => ({ cert: `${path}.crt`, key: `${path}.key` });
const read = (path: string) => ({
  cert: readFileSync(`${path}.crt`, "utf8"),
  key: readFileSync(`${path}.key`, "utf8"),
});

runAgent(async (_, stop) => {
  const ca = setting("CA_FILE");
  switch (setting("PART")) {
    case "server": {
      // The API server's container is started once this one listens.
      await untilEtcdListens(setting("ETCD_HOSTS").split(","), ports.etcdClients, stop);
      const credentials = credentialsFromFiles({ ca, ...pair(setting("CLIENT")) });
      const api = new Client({ server: `https://127.0.0.1:${ports.api}`, credentials });
      return runServer(api, { socket: setting("SOCKET"), port: ports.tunnel, tls: read(setting("SERVING")) }, stop);
    }
    case "seed": {
      const tls = { ca: readFileSync(ca), ...read(setting("SERVING")) };
      const folders = { data: setting("DATA"), scratch: setting("SCRATCH") };
      const mayFound = process.env.MAY_FOUND === "true";
      const peers = setting("ETCD_HOSTS").split(",");
      const credentials = credentialsFromFiles({ ca, ...pair(setting("SERVING")) });
      const isExpected = () => isNewMember(setting("HOST"), peers, credentials);
      return seed(
        { ...folders, mayFound, isExpected, port: ports.etcdSnapshot, tls, options: process.argv.slice(2) },
        stop,
      );
    }
    default: {
      const credentials = credentialsFromFiles({ ca, token: setting("TOKEN_FILE") });
      const server = { host: setting("SERVER"), port: ports.tunnel };
      return runTunnelAgent({ server, nodeAddress: setting("NODE_ADDRESS"), credentials }, stop);
    }
  }
});
