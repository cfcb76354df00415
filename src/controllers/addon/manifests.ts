import { parseAllDocuments } from "yaml";
import type { Addon } from "../../api/addon.js";
import { entryFor } from "../../domain/addon-versions.js";
import { Failure } from "../../errors.js";
import type { KubeObject } from "../../kube/objects/objects.js";
import type { KindName } from "../../workload-cluster/workload-cluster.js";

/** An Addon's objects for a Kubernetes version, with their placeholders still in them. */
export function manifestsFor(addon: Addon, version: string): KubeObject[] {
  const entry = entryFor(addon, version);
  if (entry?.manifests !== undefined) return parse(`the manifests for ${entry.version}`, entry.manifests);
  if (addon.spec.manifests !== undefined) return parse("spec.manifests", addon.spec.manifests);
  throw new Failure(`it has no manifests for Kubernetes ${version}. Add them to spec.versions`);
}

/** Fails if any of its manifests cannot be read, also those of a version that no cluster runs yet. */
export function checkManifests(addon: Addon): void {
  parse("spec.manifests", addon.spec.manifests ?? "");
  for (const { version, manifests = "" } of addon.spec.versions ?? []) {
    parse(`the manifests for ${version}`, manifests);
  }
}

/** A fleet shares a few Addons, and parsing YAML is slow. */
const parsed = new Map<string, KubeObject[]>();
const mostParsed = 500;

function parse(where: string, text: string): KubeObject[] {
  const known = parsed.get(text);
  if (known) return known;
  const objects = parseAllDocuments(text, { merge: true }).flatMap((document, index): KubeObject[] => {
    const [error] = document.errors;
    if (error) throw new Failure(`${where}: ${error.message.split("\n")[0]}`);
    // As JSON, so that an alias to its own ancestor is refused here.
    const content = JSON.parse(JSON.stringify(document.toJS()));
    if (content === null) return [];
    const items: Partial<KubeObject>[] =
      content.kind === "List" && Array.isArray(content.items) ? content.items : [content];
    if (items.every(isComplete)) return items;
    throw new Failure(`${where}: document ${index + 1} needs an apiVersion, a kind and a metadata.name`);
  });
  if (parsed.size >= mostParsed) parsed.clear();
  parsed.set(text, objects);
  return objects;
}

function isComplete(object: Partial<KubeObject> | null): object is KubeObject {
  return [object?.apiVersion, object?.kind, object?.metadata?.name].every((part) => part && typeof part === "string");
}

/** A kind, whichever version of its API shows it. */
export function groupKind({ apiVersion = "", kind }: Partial<KindName>): string {
  return `${kind}.${apiVersion.includes("/") ? apiVersion.split("/")[0] : ""}`;
}

export function objectKey(object: KubeObject, namespace = object.metadata.namespace ?? "default"): string {
  return `${groupKind(object)}/${namespace}/${object.metadata.name}`;
}

export function distinctKinds(objects: Partial<KindName>[]): KindName[] {
  const kinds = objects.map(
    ({ apiVersion = "", kind = "" }) => [`${apiVersion} ${kind}`, { apiVersion, kind }] as const,
  );
  return [...new Map(kinds).values()];
}

/** The kind that a CustomResourceDefinition brings, as `groupKind` gives it. */
export function kindDefinedBy(
  object: KubeObject & { spec?: { group?: string; names?: { kind?: string } } },
): string | undefined {
  return object.kind === "CustomResourceDefinition" ? `${object.spec?.names?.kind}.${object.spec?.group}` : undefined;
}
