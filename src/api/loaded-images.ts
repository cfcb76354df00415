// What `sendan image load` and the archiver, which takes an owner's archive, agree on.
import type { Ref } from "../kube/objects/objects.js";
import { systemNamespace } from "./names.js";

/** Everybody who is logged in may read this ConfigMap. Its `port` is where the manager's host takes archives. */
export const imageLoaderRef: Ref = { namespace: "kube-public", name: "sendan-image-loader" };

/** GET says whether the caller may load, and how large an archive. PUT takes a tar file, and lists its images. */
export const imagesPath = ({ namespace, name }: Ref): string => `/namespaces/${namespace}/clusters/${name}/images`;

/** Whoever may do this holds every cluster's keys, so their images need no guard and no quota. */
export const administer = { verb: "get", resource: "secrets", namespace: systemNamespace };

export const defaultImageQuota = "20Gi";

/**
 * What all spellings of an image's name share, whatever its tag: `nginx` for `docker.io/library/nginx:1`.
 * Nothing for an image that is named by its digest, since no other content can take its place.
 */
export function shortName(image: string): string | undefined {
  if (image.includes("@")) return undefined;
  return image
    .toLowerCase()
    .replace(/:[^/:]*$/, "")
    .replace(/^(index\.)?docker\.io\//, "")
    .replace(/^library\//, "");
}
