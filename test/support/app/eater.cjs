// A web server whose memory use is known, for the right-sizing tests. It is told what to do by its environment.
const { existsSync, readFileSync } = require("node:fs");
const { createServer, get } = require("node:http");

const { USE, USE_UNDER_LOAD, STARVES_BELOW, LIMIT, NEEDS_ITS_CPU, TOKEN, REDIRECT, DELAY_MS, DATABASE } = process.env;
const MiB = 2 ** 20;
const held = [];

/** Grows until the process has this many MiB of its own. */
function grow(mebibytes) {
  const own = () => Number(/RssAnon:\s+(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]) / 1024;
  while (own() < mebibytes) held.push(Buffer.alloc(MiB, 1));
}

/** This follows the CPU request, also through a resize in place. */
function cpuShare() {
  return readFileSync(["/sys/fs/cgroup/cpu.weight", "/sys/fs/cgroup/cpu/cpu.shares"].find(existsSync), "utf8");
}

grow(Number(USE));
const firstShare = NEEDS_ITS_CPU && cpuShare();

createServer((request, response) => {
  if (USE_UNDER_LOAD) grow(Number(USE_UNDER_LOAD));
  if (Number(LIMIT) < Number(STARVES_BELOW)) grow(Infinity);
  if (TOKEN && request.headers.authorization !== TOKEN) response.statusCode = 401;
  if (NEEDS_ITS_CPU && cpuShare() !== firstShare) response.statusCode = 503;
  console.log(request.method, request.headers.host, request.url);
  if (REDIRECT) response.writeHead(302, { location: REDIRECT });
  if (DATABASE) get(DATABASE, { timeout: 500 }, (answer) => answer.resume()).on("error", () => {});
  setTimeout(() => response.end("ok\n"), Number(DELAY_MS ?? 0));
}).listen(8080);

process.on("SIGTERM", () => process.exit());
