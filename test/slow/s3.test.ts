// Backups in a real S3 server.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import pLimit from "p-limit";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { openStore, removeUnlessLocked } from "../../src/backups/index.js";
import { s3Store } from "../../src/backups/s3.js";
import { createAuthority, issue } from "../../src/bootstrap/pki.js";
import { s3Domain, startS3 } from "../support/s3.js";
import { digest, mebibyte, storeContract, streamOf } from "../support/store-contract.js";

const s3 = await startS3();
afterAll(s3.stop);

storeContract(openStore({ s3: s3.settings }, s3.secret));

test("S3 names the Secret when its credentials are wrong or missing", async () => {
  const store = openStore({ s3: s3.settings }, { ...s3.secret, secretAccessKey: "wrong" });
  await expect(store.put("file", streamOf("x"))).rejects.toThrow(/403: SignatureDoesNotMatch.*Check the Secret/s);
  expect(() => openStore({ s3: s3.settings }, {})).toThrow("needs the keys accessKeyId and secretAccessKey");
});

function relay(incoming, outgoing) {
  const { method, headers, url } = incoming;
  const answer = (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
  incoming.pipe(request(s3.settings.endpoint + url.replace(/^http:\/\/[^/]+/, ""), { method, headers }, answer));
}

/** Resolves to its port. It stops with the test. */
async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

/** The real store behind a proxy, which first offers each request to `intercept`. */
async function through(intercept, { silenceMs, secret, bucket = s3.settings.bucket } = {}) {
  const port = await listening(createServer((...call) => intercept(...call) || relay(...call)));
  const settings = { ...s3.settings, bucket, endpoint: `http://127.0.0.1:${port}/` };
  return s3Store(settings, { ...s3.secret, ...secret }, silenceMs);
}

const refuse = (reply, status, code) => reply.writeHead(status).end(`<Error><Code>${code}</Code></Error>`);

/** A small file and one in parts are written, listed, read and removed. */
async function expectToWork(store, folder) {
  const files = [randomBytes(5), randomBytes(9 * mebibyte)].map((data, index) => [`${folder}/${index}`, data]);
  for (const [key, data] of files) await store.put(key, streamOf(data));
  expect((await store.list(`${folder}/`)).map(({ key }) => key)).toEqual(files.map(([key]) => key));
  for (const [key, data] of files) expect(digest(await buffer(await store.get(key)))).toBe(digest(data));
  for (const [key] of files) await store.remove(key);
  expect(await store.list(`${folder}/`)).toEqual([]);
}

test("S3 is reached at a virtual host with a private authority, through a proxy that wants a password", async () => {
  const authority = await createAuthority("company", 3_600_000);
  const host = `backups.${s3Domain}`;
  const names = { commonName: host, hosts: [host], usages: ["server"], lifetimeMs: 3_600_000 };
  const front = await listening(createTlsServer(await issue(authority, names), relay));
  const tunnels = new Set();
  const proxy = createServer().on("connect", ({ url, headers }, socket) => {
    if (headers["proxy-authorization"] !== `Basic ${btoa("sendan:p@ss")}`) return socket.end("HTTP/1.1 407 No\r\n\r\n");
    tunnels.add(url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(socket, connect(front, "127.0.0.1"), socket, () => {});
  });
  const at = `127.0.0.1:${await listening(proxy)}`;
  const settings = { ...s3.settings, endpoint: `https://${s3Domain}`, addressing: "virtual-host" };
  const open = (values) =>
    openStore({ s3: settings }, { ...s3.secret, proxy: `http://sendan:p%40ss@${at}`, ...values });

  await expect(open({}).list("")).rejects.toThrow(/certificate.*as ca.crt in the Secret backups-s3/s);
  const refusal = await open({ proxy: `http://sendan:mistaken@${at}` })
    .list("")
    .catch((error) => error.message);
  expect([refusal.includes("407"), refusal.includes("mistaken")]).toEqual([true, false]);
  await expectToWork(open({ "ca.crt": authority.cert.replaceAll("\n", "\r\n") }), "company");
  expect([...tunnels]).toEqual([`${host}:443`]);
});

test("S3 without TLS goes through a proxy that allows no tunnel", async () => {
  const proxy = `http://127.0.0.1:${await listening(createServer(relay))}`;
  await expectToWork(
    openStore({ s3: { ...s3.settings, endpoint: "http://plain.test" } }, { ...s3.secret, proxy }),
    "plain",
  );
});

test("S3 signs a session token into its requests, and says what to do once it has expired", async () => {
  let seen;
  const expired = ({ headers }, reply) => {
    seen = headers;
    return refuse(reply, 400, "ExpiredToken");
  };
  const store = await through(expired, { secret: { sessionToken: "temporary\n" } });
  await expect(store.list("")).rejects.toThrow(/ExpiredToken\nPut new credentials in the Secret backups-s3/);
  expect(seen["x-amz-security-token"]).toBe("temporary");
  expect(seen.authorization).toMatch(/SignedHeaders=[^,]*x-amz-security-token/);
});

test("S3 works in a bucket with object lock, which keeps what is deleted", async () => {
  const bucket = `${s3.settings.endpoint}/locked`;
  await s3.admin.fetch(bucket, { method: "PUT", headers: { "x-amz-bucket-object-lock-enabled": "true" } });
  const rule = "<Rule><DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule>";
  const body = `<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>${rule}</ObjectLockConfiguration>`;
  const headers = { "content-md5": createHash("md5").update(body).digest("base64") };
  expect((await s3.admin.fetch(`${bucket}?object-lock`, { method: "PUT", body, headers })).status).toBe(200);

  // Amazon's refuses an upload without a checksum, which this one would take.
  const strict = ({ method, headers }, reply) =>
    method === "PUT" && !headers["content-md5"] && refuse(reply, 400, "InvalidRequest");
  await expectToWork(await through(strict, { bucket: "locked" }), "kept");
  expect(await (await s3.admin.fetch(`${bucket}?versions`)).text()).toMatch(/<Version>.*?<Key>kept\/0</s);
});

test("S3 tells a file that the bucket keeps from credentials that are wrong", async () => {
  const answering = (code) => through(({ method }, reply) => method === "DELETE" && refuse(reply, 403, code));
  expect(await removeUnlessLocked(await answering("AccessDenied"), "file")).toBe(false);
  await expect(removeUnlessLocked(await answering("InvalidAccessKeyId"), "file")).rejects.toThrow("Check the Secret");
});

test("S3 lists more files than one page holds", async () => {
  const store = openStore({ s3: s3.settings }, s3.secret);
  const keys = Array.from({ length: 1003 }, (_, index) => `many/${String(index).padStart(4, "0")}`);
  await pLimit(8).map(keys, (key) => store.put(key, streamOf("x")));
  expect((await store.list("many/")).map(({ key }) => key)).toEqual(keys);
});

test("S3 sends a part again when its connection is reset", async () => {
  let resets = 0;
  const store = await through(({ url, socket }) => url.includes("partNumber=2") && resets++ === 0 && socket.destroy());
  const data = randomBytes(9 * mebibyte);
  await store.put("retried", streamOf(data));
  expect(resets).toBe(2);
  expect(digest(await buffer(await store.get("retried")))).toBe(digest(data));
});

test("S3 asks again after an error that comes with status 200, and abandons the upload if that lasts", async () => {
  const methods = [];
  let failures = Infinity;
  const store = await through(({ method, url }, reply) => {
    methods.push(method);
    const isCompletion = method === "POST" && url.includes("uploadId");
    return (
      isCompletion && failures-- > 0 && reply.end('<?xml version="1.0"?>\n \n<Error><Code>InternalError</Code></Error>')
    );
  });
  await store.put("late", streamOf("old"));
  await expect(store.put("late", streamOf(randomBytes(9 * mebibyte)))).rejects.toThrow("InternalError");
  expect([methods.at(-1), await text(await store.get("late"))]).toEqual(["DELETE", "old"]);
  failures = 1;
  await store.put("late", streamOf(randomBytes(9 * mebibyte)));
  expect(await buffer(await store.get("late"))).toHaveLength(9 * mebibyte);
});

test("S3 gives up on a store that is silent", async () => {
  const store = await through(() => true, { silenceMs: 100 });
  await expect(store.get("file")).rejects.toThrow(/cannot read file .*Timeout/);
});
