import { isIP, type Socket } from "node:net";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { type ConnectionOptions, connect } from "node:tls";
import { WebSocket } from "ws";
import { Failure, messageOf } from "../../errors.js";
import { addressOf } from "../../outbound/proxy.js";
import { Pods } from "../objects/kinds.js";
import type { Ref } from "../objects/objects.js";
import { pathOf } from "./client.js";
import {
  type Connection,
  type Credentials,
  callerHeaders,
  dialer,
  refusal,
  tlsOptions,
  withRetries,
} from "./transport.js";

/** Each message begins with its channel. The first message of each channel only repeats the port. */
const protocol = "v4.channel.k8s.io";
const dataChannel = 0;

/** One TCP connection to a pod's port, through the API server, as `kubectl port-forward` makes. */
export async function forwardPort(connection: Connection, pod: Ref, port: number): Promise<Duplex> {
  const url = new URL(`${connection.server.replace(/\/$/, "")}${pathOf(Pods, pod, "portforward")}?ports=${port}`);
  try {
    return await withRetries(connection, {}, (credentials, leftMs) => open(url, connection, credentials, leftMs));
  } catch (error) {
    // Not an ApiError, which a call that runs over the port would take for its own server's answer.
    throw new Failure(`cannot forward a port of ${pod.name}: ${messageOf(error)}`);
  }
}

async function open(url: URL, connection: Connection, credentials: Credentials, timeoutMs: number): Promise<Duplex> {
  const tls = tlsOptions(connection, credentials);
  const way = (await dialer(connection)?.()) as Socket | undefined;
  const options = {
    ...tls,
    ...(way && { createConnection: () => (tls ? connectOver(way, url, tls) : way) }),
    headers: callerHeaders(connection, credentials.token),
    perMessageDeflate: false,
  };
  const socket = new WebSocket(url, protocol, options);
  let deadline: NodeJS.Timeout | undefined;
  return new Promise<Duplex>((resolve, reject) => {
    const refuse = (error: Error): void => {
      reject(error);
      socket.terminate();
    };
    deadline = setTimeout(() => refuse(new Error("the API server did not answer in time")), timeoutMs);
    socket.once("open", () => resolve(streamOver(socket)));
    socket.on("error", reject);
    socket.once("unexpected-response", async (_request, response) =>
      refuse(refusal(response.statusCode ?? 0, response.headers, await text(response).catch(() => ""))),
    );
  }).finally(() => clearTimeout(deadline));
}

function connectOver(socket: Socket, url: URL, tls: ConnectionOptions): Socket {
  const { host } = addressOf(url);
  return connect({ ...tls, socket, host, servername: tls.servername ?? (isIP(host) ? undefined : host) });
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
