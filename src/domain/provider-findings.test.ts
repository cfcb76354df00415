import { expect, test } from "vitest";
import { providerFindings } from "./provider-findings.js";

const provider = (type: string, reason: string, status = {}) => ({
  metadata: { name: "prod", generation: 1 },
  status: {
    observedGeneration: 1,
    conditions: [{ type, status: "True", reason, message: "the cause", observedGeneration: 1 }],
    ...status,
  },
});
const problems = ["No quota.", "No image."];
const running = [{ spec: { provider: "prod" }, status: { founded: true } }];

test.each([
  ["is sound", provider("Ready", "Ready"), [], [/^ok its credentials/]],
  ["has no DNS", provider("Ready", "Ready", { manualDns: true }), [], [/^ok/, /^warning it has no dnsZone/]],
  ["lacks things", provider("Stalled", "Unfit", { problems }), [], [/^failed No quota/, /^failed No image/]],
  ["has clusters all the same", provider("Stalled", "Unfit", { problems }), running, [/^warning/, /^warning/]],
  ["now refuses the login", provider("Stalled", "BadCredentials", { problems }), running, [/^failed the cause/]],
  ["does not answer", provider("Reconciling", "Retrying"), [], [/^failed the cause/]],
  ["was never looked at", { metadata: { name: "prod" } }, [], [/^warning not checked yet/]],
])("of a Provider that %s, doctor says so", (_, seen, clusters, expected) => {
  const lines = providerFindings(seen, clusters).map(({ status, message }) => `${status} ${message}`);
  expect(lines).toEqual(expected.map((line) => expect.stringMatching(line)));
});
