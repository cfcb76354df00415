import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { Client } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { Forwarder } from "./forwarder.js";

async function replica(name) {
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    response.writeHead(302, { location: "http://elsewhere.example/" });
    response.end(JSON.stringify({ name, method, url, headers, body: await text(request) }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return {
    name,
    async connect() {
      const socket = connect(server.address().port, "127.0.0.1");
      await once(socket, "connect");
      return socket;
    },
  };
}

async function forwarderTo(backends) {
  const forwarder = new Forwarder();
  forwarder.use(backends);
  const { host, port } = await forwarder.listen();
  const client = new Client(`http://${host}:${port}`);
  onTestFinished(() => client.destroy().then(() => forwarder.close()));
  const ask = async (options = {}) => {
    const { statusCode, body } = await client.request({ method: "GET", path: "/", ...options });
    return { statusCode, ...(await body.json()) };
  };
  return { forwarder, ask };
}

test("spreads the requests of one connection over the replicas, as they come and go", async () => {
  const [a, b, c] = await Promise.all(["a", "b", "c"].map(replica));
  const { forwarder, ask } = await forwarderTo([a, b]);
  const two = async () => [(await ask()).name, (await ask()).name];
  expect(await two()).toEqual(["a", "b"]);
  forwarder.use([c, b]);
  expect(await two()).toEqual(["c", "b"]);
});

test("passes a request on as it came, and follows no redirect", async () => {
  const { ask } = await forwarderTo([await replica("a")]);
  const headers = { host: "shop.example", authorization: "Bearer x" };
  expect(await ask({ method: "POST", path: "/a/../b//c?d=%zz", headers, body: "e" })).toEqual({
    statusCode: 302,
    name: "a",
    method: "POST",
    url: "/a/../b//c?d=%zz",
    headers: { ...headers, connection: "keep-alive", "content-length": "1" },
    body: "e",
  });
});

test("answers nothing in a replica's name when it cannot be reached, and keeps the cause", async () => {
  const { forwarder, ask } = await forwarderTo([{ name: "a", connect: () => Promise.reject(new Error("refused")) }]);
  await expect(ask()).rejects.toThrow("other side closed");
  expect(forwarder.lastError).toBe("refused");
});
