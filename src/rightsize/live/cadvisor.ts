// What only a kubelet's cAdvisor tells of a container. docs/rightsize-run.md says what each is for.

export type ContainerNames = Record<"namespace" | "pod" | "container", string>;

export interface Details extends ContainerNames {
  /** The part of the working set that is cached files which the container does not have mapped. */
  cachedFiles: number;
  /** How many of its processes the kernel has killed for lack of memory. */
  oomKills: number;
}

const wanted =
  /^container_(memory_cache|memory_mapped_file|memory_total_(?:in)?active_file_bytes|oom_events_total)\{(.*)\} (\S+) \d+$/gm;

/** From the labels of a series. Kubernetes' names need no escapes. */
export function containerNames(labels: string): ContainerNames {
  const label = (name: string) => new RegExp(`(?:^|,)${name}="([^"]*)"`).exec(labels)?.[1] ?? "";
  return { namespace: label("namespace"), pod: label("pod"), container: label("container") };
}

/** The kubelet's `/metrics/cadvisor`. */
export function parseCadvisor(text: string): Details[] {
  const containers = new Map<string, Record<string, number>>();
  for (const [, metric = "", labels = "", value] of text.matchAll(wanted)) {
    containers.set(labels, { ...containers.get(labels), [metric]: Number(value) });
  }
  const details = [...containers].map(([labels, values]) => {
    const { memory_total_active_file_bytes: active = 0, memory_total_inactive_file_bytes: inactive = 0 } = values;
    // The kernel counts shared memory as cache and as mapped, but keeps it on neither list of files.
    const shared = Math.max(0, (values.memory_cache ?? 0) - active - inactive);
    const mapped = Math.max(0, (values.memory_mapped_file ?? 0) - shared);
    const cachedFiles = Math.max(0, active - mapped);
    return { ...containerNames(labels), cachedFiles, oomKills: values.oom_events_total ?? 0 };
  });
  return details.filter(({ container }) => container !== "");
}
