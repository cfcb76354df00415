// Claims, and pods that use them, in one namespace of a real cluster.
import { expect } from "vitest";
import { Claims, VolumeAttachments } from "../../src/agents/csi/driver.js";
import { Events, Pods } from "../../src/kube/objects/kinds.js";
import { eventually, type TestCluster } from "./e2e.js";
import { testImage } from "./images.js";

/** Its text is an argument, since a short `kubectl exec -i` now and then loses its input, and still succeeds. */
const writer = `const file = fs.openSync("/data/note", fs.constants.O_WRONLY | fs.constants.O_CREAT);
const length = fs.writeSync(file, process.argv[1]);
fs.fsyncSync(file);
length + " synced"`;

export function volumesIn({ client, kubectl }: TestCluster, namespace: string) {
  const ref = (name: string) => ({ namespace, name });
  const getClaim = (name: string) => client.get(Claims, ref(name));
  const attachmentOf = async (name: string) => {
    const { volumeName } = (await getClaim(name)).spec;
    return (await client.list(VolumeAttachments)).find(({ spec }) => spec.source.persistentVolumeName === volumeName);
  };
  return {
    ref,
    getClaim,
    attachmentOf,
    claim: (name: string, storage: string, spec = {}) =>
      client.create(Claims, {
        metadata: ref(name),
        spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage } }, ...spec },
      }),
    untilBound: (name: string) =>
      eventually(`${name} to be bound`, async () => (await getClaim(name)).status.phase === "Bound"),

    /** Waits for a Warning about the claim that says this. */
    untilWarned: (name: string, words: string) =>
      eventually(`a warning about ${name}`, async () => {
        const events = await client.list(Events, { namespace, fields: `involvedObject.name=${name},type=Warning` });
        if (events.some(({ message }) => message.includes(words))) return true;
        throw new Error(events.map(({ message }) => message).join("\n"));
      }),

    /** An idle pod without root, which has the claim at /data. Resolves once it runs. */
    async start(name: string, claimName: string, { node = undefined, readOnly = false } = {}) {
      const container = {
        name: "idle",
        image: testImage,
        imagePullPolicy: "IfNotPresent",
        command: ["catatonit", "-P"],
        volumeMounts: [{ name: "data", mountPath: "/data" }],
      };
      const spec = {
        containers: [container],
        nodeSelector: node && { "kubernetes.io/hostname": node },
        securityContext: { runAsUser: 1000, fsGroup: 2000 },
        volumes: [{ name: "data", persistentVolumeClaim: { claimName, readOnly } }],
      };
      await client.create(Pods, { metadata: ref(name), spec });
      await eventually(`${name} to run`, async () => (await client.get(Pods, ref(name))).status.phase === "Running");
    },
    stop: (...names: string[]) => kubectl(["delete", "pod", "-n", namespace, ...names]),

    /** Runs a program in a pod, and returns its output. */
    inPod: async (name: string, ...argv: string[]) =>
      (await kubectl(["exec", "-n", namespace, name, "--", ...argv])).stdout,
    /** Resolves once the text is on the volume itself. */
    async write(name: string, text: string) {
      const { stdout } = await kubectl(["exec", "-n", namespace, name, "--", "node", "--print", writer, text]);
      expect(stdout).toBe(`${text.length} synced`);
    },
    /** From the volume itself, not from the node's cache. */
    read: async (name: string) =>
      (await kubectl(["exec", "-n", namespace, name, "--", "dd", "if=/data/note", "iflag=direct"])).stdout,
  };
}
