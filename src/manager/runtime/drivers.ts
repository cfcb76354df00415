import type { Connect } from "../../controllers/clouds.js";
import { connectOpenStack } from "../../providers/openstack/index.js";
import { connectCloud } from "../../providers/remote/client.js";
import { connectSim } from "../../providers/sim/index.js";
import { connectCluster } from "../../workload-cluster/kube/index.js";

export { uploadToGlance } from "../../providers/openstack/index.js";

/** The only place where a Provider's type matters. */
export const connect: Connect = ({ spec }, credentials) => {
  const { url = "", token = "" } = credentials;
  switch (spec.type) {
    case "local":
      return { cloud: connectCloud({ url, token }), connectCluster };
    case "sim":
      return connectSim({ url, token });
    case "openstack":
      return { cloud: connectOpenStack(spec, credentials), connectCluster };
  }
};
