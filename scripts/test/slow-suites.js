/**
 * Each slow suite's minutes and what it tests. The minutes are from two cores with a full cache, where most suites ran
 * beside another. All but `openstack` and `qemu` are one file in test/slow.
 */
export const slowSuites = {
  addons: [5, "NetworkPolicy, the metrics API, and how Addons are installed, repaired and removed"],
  autoscaling: [4, "pools that follow their pods, requests that follow use, and hibernation"],
  damage: [8, "a manager whose disk fills, whose files are cut short, or whose controllers hang"],
  draining: [6, "Jobs, requests and data through a renamed pool, a power cut, a dead webhook and memory pressure"],
  etcd: [6, "etcd members that lose or damage their data, and a pod's limit on processes"],
  healing: [6, "machines that die, freeze, are cut off or never join, and a deleted load balancer"],
  hosted: [6, "three control planes as pods on a host cluster"],
  "hosted-recovery": [14, "a hosted control plane, back from a backup and from sleep"],
  isolation: [4, "what one cluster can reach of another, and Services of type LoadBalancer"],
  manager: [5, "a cluster whose manager is stopped, lost and restored"],
  member: [3, "a Tenant's member, from her first cluster to leaving"],
  openstack: [12, "the provider, against real OpenStack services"],
  package: [2, "the packed package and an install from git, as committed"],
  production: [3, "the manager as pods: Helm, install, move and a killed leader"],
  qemu: [10, "the disk image as a worker in a company network, emulated"],
  recovery: [8, "a full etcd, backups to S3, a restore, and expiring certificates"],
  released: [7, "a cluster that the released commit made, its add-ons, and its upgrade"],
  rightsize: [6, "rightsize run, audit and recommend on a live cluster"],
  s3: [1, "the store of backups, against a real S3 server"],
  scaling: [4, "etcd from 3 members to 5 and to 1, and one pool swapped for another"],
  storage: [4, "volumes: mounts, growth, copies, outages, fencing and deletion"],
  swap: [2, "another pod network and another ingress controller"],
  sweep: [8, "the simulation's seeds 21 to 800"],
  tenants: [2, "quota under a rush, the audit log, and a Tenant's deletion"],
  tutorial: [10, "the commands of docs/tutorial.md, as they stand"],
  upgrade: [8, "an upgrade under load whose manager keeps crashing"],
};
