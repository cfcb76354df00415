import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { WebSocketServer } from "ws";
import { forwardPort } from "./port-forward.js";
import { Transport } from "./transport.js";

const credentials = async () => ({});
const [data, errors] = [0, 1];

/** An API server whose messages arrive in one piece with its handshake. */
async function forwarding(channel: number, message: string) {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  server.on("headers", (_, request) => request.socket.cork());
  server.on("connection", (socket, request) => {
    socket.on("error", () => {});
    for (const each of [data, errors]) socket.send(Buffer.of(each, 80, 0));
    socket.send(Buffer.concat([Buffer.of(channel), Buffer.from(message)]));
    socket.close();
    request.socket.uncork();
  });
  await once(server, "listening");
  onTestFinished(() => server.close());
  const connection = { server: `http://127.0.0.1:${server.address().port}`, credentials };
  return () => forwardPort(connection, { namespace: "default", name: "pod" }, 80);
}

test("what the pod says first is not lost", async () => {
  const dial = await forwarding(data, "hello");
  expect(await text(await dial())).toBe("hello");
});

test("a port that refuses at once fails the call that dialled it, and not the process", async () => {
  const dial = await forwarding(errors, "connection refused");
  const etcd = new Transport({ server: "https://127.0.0.1:2379", credentials, dial });
  onTestFinished(() => etcd.close());
  await expect(etcd.json({ path: "/" })).rejects.toThrow("connection refused");
});
