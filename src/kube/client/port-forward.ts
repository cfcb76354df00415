import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { WebSocket } from "ws";
import { Failure } from "../../errors.js";
import { Pods } from "../objects/kinds.js";
import type { Ref } from "../objects/objects.js";
import { pathOf } from "./client.js";
import type { Connection } from "./transport.js";

/** Each message begins with its channel. The first message of each channel only repeats the port. */
const protocol = "v4.channel.k8s.io";
const dataChannel = 0;

/** One TCP connection to a pod's port, through the API server, as `kubectl port-forward` makes. */
export async function forwardPort(connection: Connection, pod: Ref, port: number): Promise<Duplex> {
  const { token, ...identity } = await connection.credentials();
  const url = `${connection.server.replace(/\/$/, "")}${pathOf(Pods, pod, "portforward")}?ports=${port}`;
  const options = {
    ...identity,
    servername: connection.serverName,
    rejectUnauthorized: !connection.insecure,
    headers: { "user-agent": "sendan", ...(token && { authorization: `Bearer ${token}` }) },
    handshakeTimeout: 15_000,
    perMessageDeflate: false,
  };
  const socket = new WebSocket(url, protocol, options);
  return new Promise((resolve, reject) => {
    const refuse = (cause: string) => reject(new Failure(`cannot forward a port of ${pod.name}: ${cause}`));
    socket.once("open", () => resolve(streamOver(socket)));
    socket.on("error", (error) => refuse(error.message));
    socket.once("unexpected-response", async (_request, response) => {
      const body = await text(response).catch(() => "");
      const message = /"message": ?"(.*?[^\\])"/.exec(body)?.[1]?.replaceAll('\\"', '"');
      refuse(message ?? `${response.statusCode} ${body.slice(0, 300).trim()}`);
      socket.terminate();
    });
  });
}

function streamOver(socket: WebSocket): Duplex {
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    write: (chunk, _encoding, done) => socket.send(Buffer.concat([Buffer.of(dataChannel), chunk]), done),
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  // A refusal can come with the handshake. It waits for a reader to tell, and must not be fatal if that has left.
  socket.pause();
  stream.on("error", () => {});
  const greeted = new Set<number | undefined>();
  socket.on("message", (message: Buffer) => {
    const channel = message[0];
    const payload = message.subarray(greeted.has(channel) ? 1 : 3);
    greeted.add(channel);
    if (payload.length === 0) return;
    if (channel !== dataChannel) stream.destroy(new Error(payload.toString()));
    else if (!stream.push(payload)) socket.pause();
  });
  socket.on("error", (error) => stream.destroy(error));
  socket.on("close", () => stream.push(null));
  return stream;
}
