import { expect, test } from "vitest";
import { Failure } from "../../errors.js";
import { ApiError } from "../../kube/client/transport.js";
import { retryDuringOutage } from "./outage.js";

test.each([
  ["no answer", new Failure("cannot reach"), "read"],
  ["an unavailable kubelet", new Failure("cannot read", { cause: new ApiError(503, "") }), "read"],
  ["a refusal", new Failure("cannot read", { cause: new ApiError(403, "") }), "gave up"],
  ["a bug", new TypeError(), "gave up"],
])("reads again only if the trouble may pass: %s", async (_, error, result) => {
  let tries = 0;
  const read = async () => (tries++ === 0 ? Promise.reject(error) : "read");
  expect(await retryDuringOutage(read).catch((thrown) => (thrown === error ? "gave up" : thrown))).toBe(result);
});
