import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { InputError } from "../../errors.js";
import { ApiError, Transport } from "../../kube/client/transport.js";
import { quickEnds, untilAnswered } from "./readiness.js";

const patience = { workers: () => [] };

test("a call that a slow server did not answer in time is made again", async () => {
  let calls = 0;
  const server = createServer((_, answer) => ++calls > 1 && answer.end("done"));
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const url = `http://127.0.0.1:${server.address().port}`;
  const api = new Transport({ server: url, credentials: () => ({}), timeoutMs: 500 });
  onTestFinished(() => api.close().then(() => server.close()));
  const errors = [];
  const call = () => api.text({ path: "/" }).catch((error) => errors.push(error.message) && Promise.reject(error));
  expect(await untilAnswered(patience, call)).toBe("done");
  expect(errors[0]).toContain("no answer in 0.5 s");
});

test.each([new ApiError(422, "invalid"), new InputError("a bad file"), new TypeError("a bug")])(
  "%s is reported at once",
  async (error) => {
    const call = vi.fn().mockRejectedValue(error);
    await expect(untilAnswered(patience, call)).rejects.toBe(error);
    expect(call).toHaveBeenCalledOnce();
  },
);

test.each([
  ["ends at once", [0, 1, 2, 4, 14], 4],
  ["gives up only after it has waited for another", [0, 25, 50, 75, 100], 0],
  ["still runs", [0], 0],
])("the starts of a service that %s", (_, seconds, expected) => {
  expect(quickEnds(seconds.map((time) => time * 1000))).toBe(expected);
});
