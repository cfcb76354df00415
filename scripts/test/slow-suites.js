/**
 * Each slow suite's minutes, on two cores with the images cached, and what it tests.
 * All but `openstack` and `qemu` are one file in test/slow.
 */
export const slowSuites = {
  addons: [1, "NetworkPolicy, the metrics API, and how Addons are installed, repaired and removed"],
  autoscaling: [1, "pools that follow their pods, requests that follow use, and hibernation"],
  healing: [1, "machines that die, freeze, are cut off or never join, and a deleted load balancer"],
  hosted: [1, "three control planes as pods on a host cluster"],
  isolation: [1, "what one cluster can reach of another, and Services of type LoadBalancer"],
  manager: [1, "a cluster whose manager is stopped, lost and restored"],
  member: [1, "a Tenant's member, from her first cluster to leaving"],
  openstack: [5, "the provider, against real OpenStack services"],
  package: [1, "the packed package and an install from git, as committed"],
  production: [1, "the manager as pods: Helm, install, move and a killed leader"],
  qemu: [1, "the disk image as a worker in a company network, emulated"],
  recovery: [1, "a full etcd, backups to S3, a restore, and expiring certificates"],
  rightsize: [1, "rightsize run, audit and recommend on a live cluster"],
  s3: [1, "the store of backups, against a real S3 server"],
  scaling: [1, "etcd from 3 members to 5 and to 1, and one pool swapped for another"],
  storage: [1, "volumes: mounts, growth, copies, outages, fencing and deletion"],
  swap: [1, "another pod network and another ingress controller"],
  sweep: [1, "the simulation's seeds 21 to 500"],
  tenants: [1, "quota under a rush, the audit log, and a Tenant's deletion"],
  upgrade: [1, "an upgrade under load whose manager keeps crashing"],
};
