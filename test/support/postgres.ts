// PostgreSQL on a claim of a real cluster, and a writer that remembers which rows were acknowledged, and when.
import { readFile } from "node:fs/promises";
import { machine } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { type DebianRecipe, debianRoot, newestPackagesDate } from "../../src/images/debian.js";
import { cachedArchive, containerImage, layerOfFiles, layerOfFolder } from "../../src/images/oci.js";
import { pause } from "../../src/time.js";
import { eventually, run, type TestCluster } from "./e2e.js";

const image = "sendan.test/test/postgres:latest";
const programs = "/usr/lib/postgresql/17/bin";

const recipe: DebianRecipe = {
  name: "postgres",
  variant: "extract",
  packages: ["base-files", "dash", "coreutils", "postgresql-17"],
  // Its compiler of queries, and what only Debian's own scripts need, are two thirds of it.
  without: [
    ...["libLLVM.so.19.1", "libz3.so.4", "perl"].map((name) => `/usr/lib/${machine()}-linux-gnu/${name}`),
    ...["/usr/share/perl", "/usr/share/i18n", "/usr/lib/postgresql/17/lib/bitcode"],
  ],
  files: {
    "/etc/passwd": "root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/tmp:/bin/false\n",
    "/etc/group": "root:x:0:\npostgres:x:999:\n",
  },
};

/** An archive of Debian's PostgreSQL, with the files in test/support/postgres. */
export async function buildPostgresImage(): Promise<string> {
  const root = await debianRoot(recipe, { packagesDate: await newestPackagesDate(), progress: console.error });
  const read = (name: string) => readFile(join(import.meta.dirname, "postgres", name), "utf8");
  const files = { "/start.sh": await read("start.sh"), "/write.sql": await read("write.sql") };
  const layers = [await layerOfFolder("postgres-base", root), await layerOfFiles("postgres", files)];
  // On SIGINT, PostgreSQL does not wait for its clients to leave.
  const settings = { Cmd: ["sh", "/start.sh"], StopSignal: "SIGINT" };
  return cachedArchive("postgres", [containerImage(image, layers, settings)]);
}

/** Lets the cluster's nodes pull the image. */
export async function withPostgresImage(cluster: TestCluster) {
  await run("image", "load", await buildPostgresImage(), "--cluster", cluster.name, "-n", cluster.namespace);
  return cluster;
}

function manifests(namespace: string, name: string, claimSpec: object) {
  const [metadata, labels] = [{ namespace, name }, { app: name }];
  const container = {
    name: "postgres",
    image,
    imagePullPolicy: "IfNotPresent",
    env: [
      { name: "PATH", value: `${programs}:/usr/bin` },
      { name: "PGHOST", value: "/tmp" },
    ],
    volumeMounts: [{ name: "data", mountPath: "/data" }],
  };
  const pod = {
    containers: [container],
    securityContext: { runAsUser: 999, runAsGroup: 999, fsGroup: 999 },
    volumes: [{ name: "data", persistentVolumeClaim: { claimName: name } }],
  };
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "256Mi" } }, ...claimSpec };
  const template = { metadata: { labels }, spec: pod };
  const deployment = { strategy: { type: "Recreate" }, selector: { matchLabels: labels }, template };
  return [
    { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata, spec: claim },
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: deployment },
  ];
}

/** The Deployment and the claim of this name. Its database has one table, `rows`, whose key `id` is a random UUID. */
export function postgresIn({ kubectl, apply }: TestCluster, name = "postgres", namespace = "default") {
  const psql = (args: string[], options = {}) =>
    kubectl(["exec", "-n", namespace, `deploy/${name}`, "--", "psql", "-AtXq", "-vON_ERROR_STOP=1", ...args], options);
  const sql = async (query: string) => (await psql(["--command", query])).stdout;
  const untilReady = () => eventually(`${name} to answer`, () => sql("SELECT 1"));
  const rows = async () => new Set((await sql("SELECT id FROM rows")).split("\n").filter(Boolean));
  return {
    sql,
    untilReady,
    rows,

    /** Resolves once the database answers. `claimSpec` adds to the claim's spec, as a `dataSource` does. */
    async start(claimSpec = {}) {
      await apply(...manifests(namespace, name, claimSpec));
      await untilReady();
    },

    /** Deletes the Deployment and its pod. The claim stays. */
    stop: () => kubectl(["delete", "deployment", "-n", namespace, name, "--cascade=foreground"]),

    /** Those of these rows that the database does not have. */
    async missing(ids: string[]) {
      await untilReady();
      const present = await rows();
      return ids.filter((id) => !present.has(id));
    },

    /** Commits about 20 rows a second until it is stopped, and connects again whenever it is cut off. */
    startWriter() {
      const stopped = new AbortController();
      const acknowledged: { id: string; at: number }[] = [];
      let sessions = 0;
      const writing = (async () => {
        for (; !stopped.signal.aborted; await pause(500, stopped.signal)) {
          sessions++;
          const session = psql(["--file", "/write.sql"], { cancelSignal: stopped.signal, reject: false });
          createInterface({ input: session.stdout }).on("line", (id) => {
            if (/^[-0-9a-f]{36}$/.test(id)) acknowledged.push({ id, at: Date.now() });
          });
          await session;
        }
      })();
      return {
        /** The rows that had been acknowledged by then. */
        acknowledged: (by = Date.now()) => acknowledged.filter(({ at }) => at <= by).map(({ id }) => id),
        /** One, for as long as no write has failed. */
        sessions: () => sessions,
        async untilMore(count = 20) {
          const wanted = acknowledged.length + count;
          await eventually(`${name} to take ${count} more rows`, () => acknowledged.length >= wanted);
        },
        stop() {
          stopped.abort();
          return writing;
        },
      };
    },
  };
}
