import type { HostedStatus } from "../../api/hosting.js";
import type { Machine, Template } from "../../api/machine.js";
import type { MachinePool } from "../../api/machine-pool.js";
import type { Role } from "../../api/names.js";
import { byVersion } from "../../api/versions.js";

function sameRelease(a: Template, b: Template): boolean {
  return a.version === b.version && a.image === b.image && a.bootstrapRevision === b.bootstrapRevision;
}

/**
 * The pools as they may be now. A new release reaches the control plane first, so that no kubelet is ever ahead of an
 * API server. A restore reaches etcd, then the control plane, then the rest. Until its turn a pool keeps its whole
 * template, so that one change of the spec replaces each machine once.
 */
export function inTurn(
  wanted: MachinePool[],
  existing: MachinePool[],
  machines: Machine[],
  hosted?: HostedStatus,
): MachinePool[] {
  const isDone = (role: Role, own: Template, matches: (template: Template) => boolean): boolean => {
    if (hosted) {
      const bootstrapRevision = Math.min(hosted.bootstrapRevision ?? 1, own.bootstrapRevision);
      return matches({ ...own, version: hosted.version ?? own.version, bootstrapRevision, restore: hosted.restore });
    }
    const ofRole = machines.filter(({ spec }) => spec.role === role);
    return ofRole.every(({ spec }) => matches(spec.template)) && ofRole.some(({ status }) => status?.served);
  };

  return wanted.map((pool) => {
    const { role, template } = pool.spec;
    const own = existing.find(({ metadata }) => metadata.name === pool.metadata.name)?.spec.template;
    // A pool that is added in the middle of an upgrade starts from an old API server's release.
    const present = own ?? olderRelease(template, machines);
    const restored = (other: Template): boolean => other.restore === template.restore;

    const mayUpgrade =
      role === "control-plane" ||
      sameRelease(present, template) ||
      isDone("control-plane", template, (other) => sameRelease(other, template));
    const mayRestore =
      role === "etcd" ||
      restored(present) ||
      isDone(role === "control-plane" ? "etcd" : "control-plane", template, restored);
    const next = {
      ...(mayUpgrade && mayRestore ? template : present),
      restore: (mayRestore ? template : present).restore,
    };
    return { ...pool, spec: { ...pool.spec, template: next } };
  });
}

function olderRelease(template: Template, machines: Machine[]): Template {
  const older = machines.find(
    ({ spec }) => spec.role === "control-plane" && byVersion(spec.template.version, template.version) < 0,
  );
  const { version, image, bootstrapRevision } = older?.spec.template ?? template;
  return { ...template, version, image, bootstrapRevision };
}
