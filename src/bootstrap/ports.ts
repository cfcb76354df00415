export const ports = {
  ssh: 22,
  api: 6443,
  etcdClients: 2379,
  etcdPeers: 2380,
  etcdHealth: 2381,
  /** Open only on a machine that waits for a snapshot to restore. */
  etcdSnapshot: 2382,
  /** Where the nodes of a hosted cluster open their tunnels. */
  tunnel: 8132,
  ingressHealth: 10254,
  ingressAdmission: 10261,
} as const;
