// Without arguments, an HTTP server that names its node. With targets such as tcp:ADDRESS:PORT, says which are open.
const { createSocket } = require("node:dgram");
const { createServer } = require("node:http");
const { connect } = require("node:net");

const probes = {
  tcp: (host, port, done) => connect({ host, port }, () => done("open")).on("error", () => done("refused")),
  // Nothing answers a stray datagram, but a firewall that refuses one says so.
  udp(host, port, done) {
    const socket = createSocket("udp4").on("error", () => done("refused"));
    socket.connect(port, host, () => socket.send("probe", () => setTimeout(done, 1500, "open")));
  },
};

async function probe([name, target]) {
  const [protocol, host, port] = target.split(":");
  const outcome = await new Promise((done) => {
    setTimeout(done, 15_000, "silent");
    probes[protocol](host, Number(port), done);
  });
  return [name, outcome];
}

if (process.argv[2]) {
  Promise.all(Object.entries(JSON.parse(process.argv[2])).map(probe)).then((outcomes) => {
    console.log(JSON.stringify(Object.fromEntries(outcomes)));
    process.exit();
  });
} else {
  createServer((_, response) => response.end(process.env.NODE)).listen(18080);
  process.on("SIGTERM", () => process.exit());
}
