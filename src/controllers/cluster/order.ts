import type { Template } from "../../api/machine.js";
import type { MachinePool } from "../../api/machine-pool.js";
import { byVersion, minorVersion } from "../../api/versions.js";
import type { ControlPlaneState } from "../../domain/control-plane/state.js";
import { named } from "../../domain/parts.js";
import { sameBuild } from "../../domain/release.js";

/**
 * The pools as they may be now. A new release reaches the control plane first, so that no kubelet is ever ahead of an
 * API server. For the same reason, a step back to an older minor version waits for nothing. A restore reaches etcd, then
 * the control plane, then the rest. Until its turn a pool keeps its whole template, so that one change of the spec
 * replaces each machine once.
 */
export function inTurn(wanted: MachinePool[], existing: MachinePool[], controlPlane: ControlPlaneState): MachinePool[] {
  return wanted.map((pool) => {
    const { role, template } = pool.spec;
    const present = named(existing, pool)?.spec.template ?? cappedAtApiRelease(controlPlane, template);
    const goesBack = role !== "etcd" && minorVersion(template.version) < minorVersion(present.version);
    const mayUpgrade =
      role === "control-plane" || goesBack || sameBuild(present, template) || controlPlane.runs(template);
    const mayRestore =
      role === "etcd" ||
      present.restore === template.restore ||
      controlPlane.isRestored(role === "control-plane" ? "etcd" : "control-plane", template.restore);
    const next = {
      ...(mayUpgrade && mayRestore ? template : present),
      restore: (mayRestore ? template : present).restore,
    };
    return { ...pool, spec: { ...pool.spec, template: next } };
  });
}

/** A pool that is added in the middle of an upgrade starts from the release of the oldest API server. */
function cappedAtApiRelease({ oldestRelease }: ControlPlaneState, template: Template): Template {
  if (!oldestRelease || byVersion(oldestRelease.version, template.version) >= 0) return template;
  const { version, image, bootstrapRevision } = oldestRelease;
  return { ...template, version, image, bootstrapRevision };
}
