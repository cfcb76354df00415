// All that programs can rely on: resource fields, commands and flags, and which machines count as up to date.
import { Command } from "commander";
import { Clusters } from "../../src/api/cluster.js";
import { openApiSchema, resources } from "../../src/api/crds.js";
import { templateHash } from "../../src/api/machine.js";
import { registerCommands } from "../../src/cli/menu.js";
import { wantedPools } from "../../src/domain/parts.js";

function fieldsOf(path: string, { properties = {}, items, type, default: usual, enum: values = [] }): string[] {
  const own = typeof usual === "object" || usual === undefined ? `${path}: ${type}` : `${path}: ${type} = ${usual}`;
  const inside = Object.entries(properties).flatMap(([name, schema]) => fieldsOf(`${path}.${name}`, schema));
  return [
    own,
    ...values.map((value) => `${path} may be ${value}`),
    ...inside,
    ...(items ? fieldsOf(`${path}[]`, items) : []),
  ];
}

function flagsOf(path: string, { options, commands }: Command): string[] {
  const own = options.flatMap(({ short, long }) => [short ?? [], long ?? []].flat().map((flag) => `${path} ${flag}`));
  return [path, ...own, ...commands.flatMap((command) => flagsOf(`${path} ${command.name()}`, command))];
}

/** A change here would replace every machine of a fleet. */
function hashes(): string[] {
  const workers = [{ name: "main", labels: { disk: "ssd" }, taints: [{ key: "batch", effect: "NoSchedule" }] }];
  const spec = Clusters.spec.parse({ version: "1.33.4", workers, oidc: { issuer: "https://a.test", clientId: "b" } });
  const cluster = { metadata: { name: "shop" }, spec, status: { restore: { backup: "b", id: "1" } } };
  const pools = wantedPools(cluster, { version: "1.33.4", image: "image", bootstrapRevision: 1, chosen: false }, 0);
  return pools.map(({ metadata, spec }) => `the template of ${metadata.name} is ${templateHash(spec.template)}`);
}

export async function surface(): Promise<string[]> {
  const [listed, program] = [new Command(), new Command()];
  await registerCommands(listed, []);
  await registerCommands(
    program,
    listed.commands.map((command) => command.name()),
  );
  const fields = resources.flatMap((kind) =>
    ["spec", "status"].flatMap((part) => fieldsOf(`${kind.kind}.${part}`, openApiSchema(kind[part]))),
  );
  // Every kind has the same conditions.
  return [
    ...fields.filter((line) => !/conditions\[\]/.test(line) || line.startsWith("Machine.")),
    ...flagsOf("sendan", program),
    ...hashes(),
  ];
}
