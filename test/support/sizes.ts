/** For a Cluster's spec, where a test needs no more machines than the `local` Provider gives by default. */
export const oneOfEach = { etcd: { replicas: 1 }, controlPlane: { replicas: 1 }, ingress: { replicas: 1 } };
