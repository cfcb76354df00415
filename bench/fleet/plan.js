// The fleet of the yardstick, at any size: 860 clusters have 27,900 machines.
import { sum } from "../../dist/rightsize/statistics.js";

const machinesPerCluster = 27_900 / 860;
const shares = { etcd: 0.115, controlPlane: 0.072, ingress: 0.107 };
const tenants = 25;

export const versions = { from: "1.33.4", to: "1.34.3" };

/** Whole numbers that add up to `total`, in proportion to the weights. */
function dealOut(total, weights) {
  const whole = sum(weights);
  let [weighed, dealt] = [0, 0];
  return weights.map((weight) => {
    weighed += weight;
    const share = Math.round((total * weighed) / whole) - dealt;
    dealt += share;
    return share;
  });
}

/** Many small clusters and a few large ones: the numbers of workers fall off exponentially. */
export function planFleet(count) {
  const machines = Math.round(count * machinesPerCluster);
  const even = Array(count).fill(1);
  const totalOf = (role) => Math.round(machines * shares[role]);
  const etcd = dealOut(Math.round((totalOf("etcd") - 3 * count) / 2), even).map((pairs) => 3 + 2 * pairs);
  const controlPlane = dealOut(totalOf("controlPlane"), even);
  const ingress = dealOut(totalOf("ingress"), even);
  const sizes = even.map((_, index) => -Math.log(((index + 1) * 0.618034) % 1));
  const spare = machines - sum([...etcd, ...controlPlane, ...ingress]) - count;
  const workers = dealOut(spare, sizes).map((more) => 1 + more);

  const clusters = even.map((_, index) => ({
    metadata: { namespace: `department-${index % tenants}`, name: `cluster${index}` },
    spec: {
      version: versions.from,
      provider: "sim",
      etcd: { replicas: etcd[index] },
      controlPlane: { replicas: controlPlane[index] },
      ingress: { replicas: ingress[index] },
      workers: [{ name: "main", replicas: workers[index], strategy: { maxSurge: Math.ceil(workers[index] / 10) } }],
    },
  }));
  return { machines, clusters, tenants: [...new Set(clusters.map(({ metadata }) => metadata.namespace))] };
}

export function machinesIn({ spec }) {
  return sum([spec.etcd, spec.controlPlane, spec.ingress, ...spec.workers].map(({ replicas }) => replicas));
}
