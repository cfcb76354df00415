// A release that Sendan was never tested with may have dropped a flag. That must show before any cluster moves to it.
import { join } from "node:path";
import { execa } from "execa";
import { bootstrapRevision } from "../../../api/versions.js";
import { componentCommands } from "../../../bootstrap/control-plane.js";
import { kubeletCommand } from "../../../bootstrap/node.js";
import { Failure } from "../../../errors.js";
import { builtInAddons } from "../../../manager/manifests/built-in-addons.js";

/** The commands of a cluster that uses every setting. The values need only be of the right type. */
async function commandsFor(version: string): Promise<string[][]> {
  const address = "192.0.2.1";
  const oidc = { issuer: "https://issuer.test", clientId: "id", usernameClaim: "sub", groupsClaim: "groups", ca: "ca" };
  const plane = {
    ...{ name: "check", address, api: { address }, etcdHosts: [address], certificateLifetime: "1d", bootstrapRevision },
    network: { pods: "10.244.0.0/16", services: "10.96.0.0/12" },
    oidc,
    more: { "egress-selector-config-file": "file", "endpoint-reconciler-type": "none" },
  };
  const kubeProxy = (await builtInAddons([])).find(({ metadata }) => metadata.name === "kube-proxy");
  return [
    ...Object.values(componentCommands(plane, version)),
    kubeletCommand({ name: "check", address, cluster: "check", role: "worker" }),
    ["kube-proxy", ...(kubeProxy?.spec.manifests?.match(/(?<=^ *- "?)--[\w-]+=[^"\n]*/gm) ?? [])],
  ];
}

/** With `--version`, each program in the folder reads its flags and feature gates, and ends before it does anything. */
export async function checkFlags(version: string, folder: string): Promise<void> {
  for (const [program = "", ...flags] of await commandsFor(version)) {
    const options = { stdin: "ignore", reject: false, timeout: 120_000 } as const;
    const { failed, stdout, stderr, shortMessage } = await execa(
      join(folder, program),
      [...flags, "--version"],
      options,
    );
    if (failed) {
      const said = /^.*\b(unknown|unrecognized|invalid|cannot)\b.*$/im.exec(stderr)?.[0] ?? (stderr || shortMessage);
      throw new Failure(
        `cannot offer Kubernetes ${version}: its ${program} does not start as this Sendan would start it:\n${said}\n` +
          "Use an earlier release of Kubernetes, or a later one of Sendan.",
      );
    }
    if (/v(\d+\.\d+\.\d+)/.exec(stdout)?.[1] !== version) {
      throw new Failure(
        `cannot offer Kubernetes ${version}: its ${program} says that it is "${stdout}". ` +
          `Put the mirror right, delete ${join(folder, "..")}, and try again.`,
      );
    }
  }
}
