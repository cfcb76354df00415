export const group = "greeter.example.com";

/** The group of the aggregated API. */
export const reportsGroup = `reports.${group}`;

export const lease = { namespace: "kube-system", name: "greeter" };

/** The annotation that the webhook puts on every pod that it is asked about. */
export const stamp = `${group}/stamped`;
