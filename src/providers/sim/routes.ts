import { type EtcdRoutes, routesDigest } from "../../bootstrap/etcd-routes.js";
import type { Scene } from "./scene.js";
import { isUp } from "./state.js";

/** The listeners of a control-plane machine that calls etcd directly. */
export const routeCalls = {
  routesAt(scene: Scene, address: string): string | undefined {
    const server = scene.serverAt(address);
    if (!isUp(server)) return undefined;
    return server.etcdRoutes ? routesDigest(server.etcdRoutes) : "none";
  },

  setRoutes(scene: Scene, address: string, routes: EtcdRoutes): boolean {
    const server = scene.serverAt(address);
    if (isUp(server)) server.etcdRoutes = routes;
    return isUp(server);
  },
};
