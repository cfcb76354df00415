// An ordinary web application, which tests on real machines run in pods.
const { createHash } = require("node:crypto");
const { once } = require("node:events");
const { readFileSync } = require("node:fs");
const http = require("node:http");
const http2 = require("node:http2");
const https = require("node:https");
const { json } = require("node:stream/consumers");

const web = http.createServer(async (request, response) => {
  const relay = new URL(request.url, "http://pod").searchParams.get("relay");
  // A connection of its own, so that the Service chooses a pod each time.
  const relayed =
    relay && (await once(http.get(relay, { agent: false }), "response").then(([reply]) => json(reply), String));
  response.end(JSON.stringify({ node: process.env.NODE, headers: request.headers, relayed }));
});

// Accepts a WebSocket, and greets it with one text frame.
web.on("upgrade", ({ headers }, socket) => {
  const accept = createHash("sha1")
    .update(`${headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`)
    .digest("base64");
  socket.on("error", () => {});
  socket.write(
    `HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`,
  );
  socket.write(Buffer.concat([Buffer.from([0x81, 5]), Buffer.from("hello")]));
});
web.listen(8080, () => console.log("listening"));

// Echoes a gRPC call.
http2
  .createServer((request, response) => {
    response.setHeader("content-type", "application/grpc");
    response.addTrailers({ "grpc-status": "0" });
    request.pipe(response);
  })
  .listen(8081);

// An admission webhook that refuses everything.
https
  .createServer(
    { cert: readFileSync("/app/tls.crt"), key: readFileSync("/app/tls.key") },
    async (request, response) => {
      const { request: review, ...envelope } = await json(request);
      const verdict = { uid: review.uid, allowed: false, status: { message: "the webhook says no" } };
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ ...envelope, response: verdict }));
    },
  )
  .listen(8443);

process.on("SIGTERM", () => process.exit());
