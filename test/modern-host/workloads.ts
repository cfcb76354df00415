// What runs on the guest's cluster. The image's one layer is on every node already, so nothing is unpacked.
import { testImage } from "../support/images.js";

export const hostname = "notes.shop.default.sendan.test";

const image = { image: testImage, imagePullPolicy: "IfNotPresent" };

/** Answers with the note on its volume. A request with a query first makes that the note. */
const server = `http.createServer(({ url }, answer) => {
  const [, note] = url.split("?");
  if (note) fs.writeFileSync("/data/note", note, { flush: true });
  answer.end(fs.existsSync("/data/note") ? fs.readFileSync("/data/note") : "empty");
}).listen(8080)`;

const metadata = { name: "notes" };
const labels = { app: "notes" };
const pod = {
  containers: [
    {
      name: "notes",
      ...image,
      command: ["node", "--eval", server],
      resources: { requests: { cpu: "200m" } },
      volumeMounts: [{ name: "data", mountPath: "/data" }],
    },
  ],
  volumes: [{ name: "data", persistentVolumeClaim: { claimName: "notes" } }],
};
const backend = { service: { name: "notes", port: { number: 80 } } };

export const notes = [
  {
    apiVersion: "v1",
    kind: "PersistentVolumeClaim",
    metadata,
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "64Mi" } } },
  },
  {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata,
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
  },
  { apiVersion: "v1", kind: "Service", metadata, spec: { selector: labels, ports: [{ port: 80, targetPort: 8080 }] } },
  {
    apiVersion: "networking.k8s.io/v1",
    kind: "Ingress",
    metadata,
    spec: { rules: [{ host: hostname, http: { paths: [{ path: "/", pathType: "Prefix", backend }] } }] },
  },
];

/** A pod that fills so much memory, under a limit of 64 MiB. */
export const filling = (name: string, mebibytes: number) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name },
  spec: {
    restartPolicy: "Never",
    containers: [
      {
        name,
        ...image,
        command: ["dd", "if=/dev/zero", "of=/dev/null", `bs=${mebibytes}M`, "count=1", "iflag=fullblock"],
        resources: { limits: { memory: "64Mi" } },
      },
    ],
  },
});
