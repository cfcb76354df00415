// Which machines stand behind a load balancer.
import type { Machine } from "../../api/machine.js";
import { takesServices } from "../../domain/machines.js";
import { electionMs } from "../../domain/quorum.js";
import type { Balancer, Member } from "../../providers/drivers.js";

type Listed = Balancer["members"];

/** The machines that ask for a place, and adopted ones that already serve and have yet to ask. */
export function askingMembers(machines: Machine[], listed: Listed): Member[] {
  const asking = machines.flatMap(({ metadata, status }) =>
    status?.balancer && status.address
      ? { name: metadata.name, address: status.address, draining: status.balancer === "draining" }
      : [],
  );
  const staying = listed.filter(({ name, address, healthy }) => {
    const machine = machines.find(({ metadata }) => metadata.name === name);
    return (
      healthy && machine?.spec.adopted && !machine.spec.retire && !asking.some((member) => member.address === address)
    );
  });
  return sorted([...asking, ...staying]);
}

/**
 * Workers do not ask: every Service's load balancer has them all. One that is retired drains as soon as a worker that
 * stays can take its connections, and is dropped once it is off.
 */
export function workerMembers(workers: Machine[], listed: Listed): Member[] {
  const byName = new Map(listed.map((member) => [member.name, member]));
  const relieved = workers.some((worker) => takesServices(worker) && byName.get(worker.metadata.name)?.healthy);
  const asMember = (worker: Machine): Member | undefined => {
    const { metadata, spec, status } = worker;
    if (takesServices(worker) && status?.address)
      return { name: metadata.name, address: status.address, draining: false };
    const member = status?.health === "dead" ? undefined : byName.get(metadata.name);
    return member && spec.retire ? { ...member, draining: member.draining || !member.healthy || relieved } : member;
  };
  return sorted(workers.flatMap((worker) => asMember(worker) ?? []));
}

export function sorted(members: Member[]): Member[] {
  return members
    .map(({ name, address, draining }) => ({ name, address, draining }))
    .sort((a, b) => a.name.localeCompare(b.name));
}

/**
 * Whether the member is worth polling before the next survey: it is new, or has only just failed its check, as etcd
 * does in an election.
 */
export function maySoonPass({ status }: Machine, members: Listed, now: number): boolean {
  if (status?.balancer !== "serving") return false;
  if (!status.served) return true;
  if (status.health === "unhealthy") return now - Date.parse(String(status.healthSince)) < electionMs;
  return status.health === "healthy" && members.some(({ address, healthy }) => address === status.address && !healthy);
}
