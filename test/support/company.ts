// What a company's network puts between a client and a server, on loopback: a chain of authorities, and proxies.
import "reflect-metadata";
import { KeyObject, webcrypto } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect, createServer as createTcpServer, type Server } from "node:net";
import { pipeline } from "node:stream";
import * as x509 from "@peculiar/x509";
import { onTestFinished } from "vitest";
import { issue } from "../../src/bootstrap/pki.js";

const lifetimeMs = 3_600_000;
const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

async function authority(name: string, parent?) {
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${parent?.name ?? name}`,
    publicKey: keys.publicKey,
    signingKey: (parent?.keys ?? keys).privateKey,
    signingAlgorithm: algorithm,
    notBefore: new Date(Date.now() - lifetimeMs),
    extensions: [new x509.BasicConstraintsExtension(true, undefined, true)],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" });
  return { name, keys, cert: `${certificate.toString("pem")}\n`, key };
}

/** A root, an intermediate, and what that has signed. A `chained` pair carries the intermediate after its own certificate. */
export async function companyCertificates() {
  const root = await authority("root");
  const intermediate = await authority("intermediate", root);
  const hosts = ["127.0.0.1", "api.company.test"];
  return {
    root: root.cert,
    intermediate: intermediate.cert,
    server: await issue(intermediate, { commonName: "server", hosts, usages: ["server"], lifetimeMs }),
    client: await issue(intermediate, { commonName: "ann", usages: ["client"], lifetimeMs }),
    chained: ({ cert, key }) => ({ cert: cert + intermediate.cert, key }),
  };
}

/** Serves until the test ends, and gives the port. */
export async function listening(server: Server): Promise<number> {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** Whatever it is asked for, it leads to `to`, a port or an address on loopback. Its `url` has the login that it wants. */
export async function startForwardProxy(scheme: "http" | "https" | "socks5", to: number | object, tls = {}) {
  const asked: string[] = [];
  const login = "ann:p@ss";
  const splice = (socket, target: string, answer) => {
    asked.push(target);
    socket.write(answer);
    pipeline(socket, connect(typeof to === "number" ? { host: "127.0.0.1", port: to } : to), socket, () => {});
  };
  const tunnel = ({ url, headers }, socket) => {
    if (headers["proxy-authorization"] === `Basic ${btoa(login)}`) splice(socket, url, "HTTP/1.1 200 OK\r\n\r\n");
    else socket.end("HTTP/1.1 407 Who are you\r\n\r\n");
  };
  const socks = async (socket) => {
    const next = async () => (await once(socket, "data"))[0];
    await next();
    socket.write(Buffer.of(5, 2));
    const given = await next();
    if (`${given.subarray(2, 2 + given[1])}:${given.subarray(3 + given[1])}` !== login) return socket.end("\x01\x01");
    socket.write(Buffer.of(1, 0));
    const request = await next();
    const target = `${request.subarray(5, -2)}:${request.readUint16BE(request.length - 2)}`;
    splice(socket, target, Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
  };
  const server =
    scheme === "socks5"
      ? createTcpServer((socket) => socks(socket).catch(() => {}))
      : (scheme === "https" ? createTlsServer(tls) : createServer()).on("connect", tunnel);
  return { url: `${scheme}://ann:p%40ss@127.0.0.1:${await listening(server)}`, asked };
}
