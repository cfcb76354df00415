// Backups in a real S3 server.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { openStore } from "../../src/backups/index.js";
import { s3Store } from "../../src/backups/s3.js";
import { startS3 } from "../support/s3.js";
import { digest, mebibyte, storeContract, streamOf } from "../support/store-contract.js";

const s3 = await startS3();
afterAll(s3.stop);

storeContract(openStore({ s3: s3.settings }, s3.secret));

test("S3 names the Secret when its credentials are wrong or missing", async () => {
  const store = openStore({ s3: s3.settings }, { ...s3.secret, secretAccessKey: "wrong" });
  await expect(store.put("file", streamOf("x"))).rejects.toThrow(/403: SignatureDoesNotMatch.*Check the Secret/s);
  expect(() => openStore({ s3: s3.settings }, {})).toThrow("needs the keys accessKeyId and secretAccessKey");
});

/** The real store behind a proxy, which first offers each request to `intercept`. */
async function through(intercept, silenceMs?) {
  const proxy = createServer((incoming, outgoing) => {
    if (intercept(incoming, outgoing)) return;
    const { method, headers, url } = incoming;
    const relay = (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
    incoming.pipe(request(s3.settings.endpoint + url, { method, headers }, relay));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close().closeAllConnections());
  return s3Store({ ...s3.settings, endpoint: `http://127.0.0.1:${proxy.address().port}/` }, s3.secret, silenceMs);
}

test("S3 sends a part again when its connection is reset", async () => {
  let resets = 0;
  const store = await through(({ url, socket }) => url.includes("partNumber=2") && resets++ === 0 && socket.destroy());
  const data = randomBytes(9 * mebibyte);
  await store.put("retried", streamOf(data));
  expect(resets).toBe(2);
  expect(digest(await buffer(await store.get("retried")))).toBe(digest(data));
});

test("S3 reports an error that comes with status 200, and abandons the upload", async () => {
  const methods = [];
  const store = await through(({ method, url }, reply) => {
    methods.push(method);
    return method === "POST" && url.includes("uploadId") && reply.end("<Error><Code>InternalError</Code></Error>");
  });
  await expect(store.put("late", streamOf(randomBytes(9 * mebibyte)))).rejects.toThrow("InternalError");
  expect(methods.at(-1)).toBe("DELETE");
});

test("S3 gives up on a store that is silent", async () => {
  await expect((await through(() => true, 100)).get("file")).rejects.toThrow(/cannot read file .*Timeout/);
});
