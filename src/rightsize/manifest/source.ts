import type { KubeObject } from "../../kube/objects/objects.js";
import type { Assignment, ObjectChange } from "./edit.js";
import type { ManifestFile, Skipped } from "./file.js";

/** A value for a file, which is named by its real path. */
export interface FileChange extends Assignment {
  file: string;
}

/** Where a source's changes go: into files, or into an object of another source, such as a HelmRelease. */
export type Placement = FileChange | ObjectChange;

/** Gives objects, and knows where their values are kept: a plain file, a kustomization or a release of a chart. */
export interface Source {
  /** For messages. */
  name: string;
  objects: KubeObject[];
  /** The real path of the plain file, or of the kustomization's own file. */
  file?: string;
  /** Its objects are those of one file, as they stand there. */
  isPlain?: boolean;
  /** The HelmRelease or the Application of a release. */
  declaredBy?: KubeObject;
  /** Where a person would look for an object. */
  locate(object: KubeObject): Promise<Omit<Skipped, "reason">>;
  /** Fails unless rendering with the result gives these changes and no others. */
  place(changes: readonly ObjectChange[]): Promise<Placement[]>;
}

export function fileSource(file: string, { path, objects }: ManifestFile): Source {
  return {
    name: path,
    file,
    isPlain: true,
    objects: [...objects.keys()],
    locate: async (object) => ({ path, line: objects.get(object)?.line }),
    place: async (changes) =>
      changes.map(({ object, path, value }) => ({
        file,
        path: [...(objects.get(object)?.path ?? []), ...path],
        value,
      })),
  };
}
