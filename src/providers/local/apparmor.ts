// A host's AppArmor profile knows only the paths of the distribution's own service, and denies the cloud's.
import { readFileSync } from "node:fs";
import { type Finding, ok, warning } from "../../host/findings.js";

const programs = /\b(dnsmasq|haproxy|docker-registry|tgtd|runc|slirp4netns)$/;

/** The kernel's list. It is empty without AppArmor, and without root. */
function loadedProfiles(): string {
  try {
    return readFileSync("/sys/kernel/security/apparmor/profiles", "utf8");
  } catch {
    return "";
  }
}

/** Ubuntu's profiles of runc and slirp4netns only give them a name, and are listed as `unconfined`. */
export function checkAppArmor(profiles = loadedProfiles()): Finding {
  const enforced = [...profiles.matchAll(/^(.+) \((?:enforce|kill)\)$/gm)];
  const confined = enforced.flatMap(([, name = ""]) => programs.exec(name)?.[1] ?? []);
  if (confined.length === 0) return ok("AppArmor", "confines none of the cloud's programs");
  const wayOut = "Allow /run/sendan-*/** and $SENDAN_HOME in its profile, or run: aa-complain";
  return warning("AppArmor", `AppArmor confines ${confined.join(", ")}. ${wayOut} ${confined.join(" ")}`);
}
