/**
 * A node takes a loaded image for any pod that names it, and keeps it under that name. So what an owner has loaded must
 * never be named by a pod that may enter a node. All names here are those of `shortName`.
 */
export interface LoadedImagesApi {
  /** The pods and workloads of system namespaces, by the name of each image that they take by its tag. */
  systemUsers(): Promise<Map<string, string>>;
  /** Has system namespaces refuse pods that name these images, and no others. */
  refuseInSystem(names: string[]): Promise<void>;
  /** Whether each of the API servers at these addresses, or in these pods, refuses all these names. It is put to the test. */
  areRefused(names: string[], apiServers: string[]): Promise<boolean>;
}
