// A TCP connection through a proxy, for callers that put their own TLS or WebSocket on it.
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect, isIP, isIPv4, type Socket } from "node:net";
import { unescape as percentDecoded } from "node:querystring";
import { connect as connectTls } from "node:tls";
import { messageOf } from "../errors.js";
import { addressOf } from "./proxy.js";
import { clientContext } from "./trust.js";

/** An error names the proxy without its password. */
export async function openTunnel(proxy: URL, server: URL, timeoutMs = 10_000): Promise<Socket> {
  const { host, port } = addressOf(proxy);
  const socket =
    proxy.protocol === "https:"
      ? connectTls({ host, port, servername: isIP(host) ? undefined : host, secureContext: clientContext() })
      : connect({ host, port });
  // It can fail between the end of the handshake and its next owner's listeners.
  socket.on("error", () => {});
  const deadline = setTimeout(() => socket.destroy(new Error(`no answer in ${timeoutMs / 1000} s`)), timeoutMs);
  const login = [proxy.username, proxy.password].map((part) => percentDecoded(part));
  try {
    await once(socket, proxy.protocol === "https:" ? "secureConnect" : "connect");
    await (proxy.protocol.startsWith("socks") ? askSocks : askHttp)(socket, server, proxy.username ? login : undefined);
    return socket.setNoDelay().setKeepAlive(true, 60_000);
  } catch (error) {
    socket.destroy();
    throw new Error(`the proxy ${proxy.protocol}//${proxy.host} gave no way there: ${messageOf(error)}`);
  } finally {
    clearTimeout(deadline);
  }
}

async function askHttp(socket: Socket, server: URL, login?: string[]): Promise<void> {
  const path = `${server.hostname}:${addressOf(server).port}`;
  const password = login && { "proxy-authorization": `Basic ${Buffer.from(login.join(":")).toString("base64")}` };
  const headers = { host: path, connection: "keep-alive", ...password };
  const asking = request({ method: "CONNECT", path, headers, createConnection: () => socket }).end();
  const [{ statusCode }] = (await once(asking, "connect")) as [IncomingMessage];
  if (statusCode === 407) throw new Error("it answered 407. Check the user and password in its URL");
  if (statusCode !== 200) throw new Error(`it answered ${statusCode}`);
}

/** SOCKS 5, as `ssh -D` serves it: RFC 1928, and RFC 1929 for the password. The proxy looks the name up. */
async function askSocks(socket: Socket, server: URL, login?: string[]): Promise<void> {
  const [version, anonymous, byPassword, connectCommand] = [5, 0, 2, 1];
  const addressTypes = { ipv4: 1, name: 3 };
  const counted = (bytes: Iterable<number>): number[] => [[...bytes].length, ...bytes];
  const ask = (bytes: number[], length: number): Promise<Buffer> => {
    socket.write(Buffer.from(bytes));
    return read(socket, length);
  };

  const [, method] = await ask([version, ...counted(login ? [anonymous, byPassword] : [anonymous])], 2);
  if (login && method === byPassword) {
    const [, refused] = await ask([1, ...login.flatMap((part) => counted(Buffer.from(part)))], 2);
    if (refused) throw new Error("it refused the user and password in its URL");
  } else if (method !== anonymous) throw new Error("it wants a user and password, or does not speak SOCKS 5");

  const { host, port } = addressOf(server);
  const address = isIPv4(host)
    ? [addressTypes.ipv4, ...host.split(".").map(Number)]
    : [addressTypes.name, ...counted(Buffer.from(host))];
  const [, failure, , type] = await ask([version, connectCommand, 0, ...address, port >> 8, port & 255], 4);
  if (failure) throw new Error(`it answered with the SOCKS error ${failure}`);
  // The answer ends with the proxy's own address and port.
  const length = type === addressTypes.name ? (await read(socket, 1)).readUint8() : type === addressTypes.ipv4 ? 4 : 16;
  await read(socket, length + 2);
}

/** It takes what has come so far, since a stream that holds unread bytes says "readable" again at once. */
async function read(socket: Socket, length: number): Promise<Buffer> {
  let bytes = Buffer.alloc(0);
  while (bytes.length < length) {
    const more: Buffer | null = socket.read(Math.min(length - bytes.length, socket.readableLength));
    if (more) bytes = Buffer.concat([bytes, more]);
    else if (socket.destroyed) throw socket.errored ?? new Error("it hung up");
    else await nextEvent(socket);
  }
  return bytes;
}

function nextEvent(socket: Socket): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      socket.off("readable", wake).off("close", wake);
      resolve();
    };
    socket.on("readable", wake).on("close", wake);
  });
}
