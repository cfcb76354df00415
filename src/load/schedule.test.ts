import { truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { logLine, scratchFile } from "../../test/support/load.js";
import { InputError } from "../errors.js";
import { Findings } from "./report.js";
import { schedule } from "./schedule.js";

async function planned(source, { url = "http://shop.test", repeat = false, most = Infinity, headers = [] } = {}) {
  const findings = new Findings();
  const [lines, requests] = [[], []];
  for await (const { at, request } of schedule({ source, repeat, headers }, new URL(url), findings)) {
    requests.push(request);
    if (lines.push(`${at} ${request.method} ${request.path}`) >= most) break;
  }
  return { lines, requests, skipped: findings.skipped, firstLine: findings.firstLine, notes: [...findings.notes] };
}

const log = (content, more) => ({ kind: "replay", file: scratchFile(content), speed: 1, ...more });
const targets = (content, more) => ({ kind: "targets", file: scratchFile(content), rate: 10, ...more });
const logOf = (...requests) => requests.map((request, second) => logLine(second, request)).join("");

async function expectRefusal(source, message, plan?) {
  const error = await planned(source, plan).catch((error) => error);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toMatch(message);
}

test("a constant rate asks for the URL at even gaps", async () => {
  const { lines } = await planned({ kind: "constant", rate: 4 }, { url: "http://shop.test/a?b#c", most: 3 });
  expect(lines).toEqual(["0 GET /a?b", "250 GET /a?b", "500 GET /a?b"]);
});

describe("a replay", () => {
  const clean = logLine(10, "GET /a") + logLine(14, "HEAD /d") + logLine(12, "GET /b") + logLine(12, "GET /c");

  test.each([
    ["a plain file", clean],
    ["CRLF, a BOM and empty lines", `\uFEFF${clean.replaceAll("\n", "\r\n\r\n")}`],
    ["CR line ends", clean.replaceAll("\n", "\r")],
    ["a file with no last line end", clean.trim()],
    ["gzip", gzipSync(clean)],
    ["gzip files joined together", Buffer.concat([gzipSync(clean.slice(0, 99)), gzipSync(clean.slice(99))])],
  ])("sorts, spreads and speeds up %s", async (_name, content) => {
    const { lines, skipped } = await planned(log(content, { speed: 2 }));
    expect(lines).toEqual(["0 GET /a", "1000 GET /b", "1250 GET /c", "2000 HEAD /d"]);
    expect(skipped).toEqual({});
  });

  test("counts what it skips by cause, with the first line of each", async () => {
    const long = `GET /${"x".repeat(200_000)}`;
    const result = await planned(log(`My log\n${logOf("GET /a", long, "POST /b", "DELETE /c", "GET *", "GET /d")}`));
    expect(result.lines).toEqual(["0 GET /a", "5000 GET /d"]);
    expect(result.skipped).toEqual({ unreadable: 2, too_long: 1, method: 2 });
    expect(result.firstLine).toEqual({ unreadable: 1, too_long: 3, method: 4 });
  });

  test("sends other methods only when they are listed", async () => {
    const { lines } = await planned(log(logOf("GET /a", "POST /b", "DELETE /c"), { methods: ["GET", "POST"] }));
    expect(lines).toEqual(["0 GET /a", "1000 POST /b"]);
  });

  test("skips other hosts' URLs, and keeps the target's own", async () => {
    const others = ["http://other.test/", "//other.test/", "HTTP://shop.test@other.test/", "http://shop.test:81/"];
    const content = logOf("GET http://SHOP.test:80?a", ...others.map((url) => `GET ${url}`));
    expect(await planned(log(content))).toMatchObject({ lines: ["0 GET /?a"], skipped: { other_host: 4 } });
  });

  const entryFor = (host, uri, second = 0) => ({ ts: 1741946405 + second, request: { method: "GET", host, uri } });
  const logFor = (...hosts) => hosts.map((host, at) => `${JSON.stringify(entryFor(host, `/${at}`, at))}\n`).join("");
  const sites = logFor("blog.test", "Shop.test:443", undefined, "blog.test");
  const local = { url: "http://127.0.0.1:8080" };

  test.each([
    ["that the URL names", {}, {}, "/1 /2"],
    ["that the Host header names", {}, { ...local, headers: [["host", "blog.test"]] }, "/0 /2 /3"],
    ["that is chosen", { hosts: ["blog.test"] }, {}, "/0 /2 /3"],
    ["whatever it is, if asked to", { hosts: ["*"] }, local, "/0 /1 /2 /3"],
  ])("sends the lines of the host %s", async (_name, choice, plan, paths) => {
    const { requests } = await planned(log(sites, choice), plan);
    expect(requests.map(({ path }) => path).join(" ")).toBe(paths);
  });

  test("sends a log of one site to an address, and says so", async () => {
    const content = JSON.stringify({ ts: 1741946405, method: "GET", url: "https://shop.test:443/a" });
    expect(await planned(log(content), local)).toMatchObject({
      lines: ["0 GET /a"],
      notes: ["The log's requests for shop.test were sent to 127.0.0.1."],
    });
  });

  test("does not guess which site is meant", async () => {
    await expectRefusal(log(sites), /blog.test \(2\), shop.test \(1\). Choose with --log-host/, local);
    await expectRefusal(log(logFor("blog.test")), "which requests are for shop.test");
    await expectRefusal(log(logFor("127.0.0.1:80", "shop.test")), "--log-host", local);
    await expectRefusal(log(logFor("blog.test"), { hosts: ["blgo.test"] }), "Its other hosts are blog.test (1).");
  });

  const entries = Array.from({ length: 2000 }, (_, at) => ({ ...entryFor("shop.test", `/${at}`, at), note: '"}\\' }));
  test.each([
    ["an indented array, newest first", JSON.stringify(entries.toReversed(), undefined, 2)],
    ["an array on one line, under a title", `# Monday\n${JSON.stringify(entries)}`],
    ["indented objects", entries.map((entry) => JSON.stringify(entry, undefined, 2)).join("\r\n")],
  ])("reads JSON that is %s", async (_name, content) => {
    const { requests, skipped } = await planned(log(content));
    expect([requests.map(({ path }) => path), skipped]).toEqual([entries.map(({ request }) => request.uri), {}]);
  });

  test("stays under the path of the URL", async () => {
    const content = logOf("GET /a?to=/../", "GET /../admin", "GET /a/%2E%2e/..");
    const result = await planned(log(content), { url: "http://shop.test/staging/" });
    expect(result).toMatchObject({ lines: ["0 GET /staging/a?to=/../"], skipped: { other_host: 2 } });
  });

  test("keeps a path as it was logged, and encodes only what HTTP cannot carry", async () => {
    const content = JSON.stringify({ ts: 1741946405, method: "GET", path: "/a/../b|%zz é\r\nX: 1" });
    expect((await planned(log(content))).lines).toEqual(["0 GET /a/../b|%zz%20%C3%A9%0D%0AX:%201"]);
  });

  test("cuts a long silence short, and says so", async () => {
    const result = await planned(log(logLine(0, "GET /a") + logLine(7200, "GET /b")));
    expect(result).toMatchObject({ lines: ["0 GET /a", "60000 GET /b"], notes: [expect.stringMatching("--max-gap")] });
  });

  test("repeats at the same pace, and counts a skipped line once", async () => {
    const { lines, skipped } = await planned(log(logOf("GET /a", "GET /b", "PUT /c")), { repeat: true, most: 4 });
    expect(lines).toEqual(["0 GET /a", "1000 GET /b", "2000 GET /a", "3000 GET /b"]);
    expect(skipped).toEqual({ method: 1 });
  });

  test.each([
    ["an empty file", "", "the log is empty"],
    ["JSON with unknown names", '{"at": 1741946405, "in": {"verb": "GET"}}', /--log-fields.*"at, in.verb"/],
    ["only writes", logOf("POST /a"), "1 with a method that --methods does not list"],
    ["a long file that is no log, without reading it all", "words\n".repeat(50_000), "10000 with no request"],
    ["a gzip file that was cut off", gzipSync(clean).subarray(0, 40), "unexpected end of file"],
    ["a file with no lines", gzipSync(Buffer.alloc(65 * 2 ** 20), { level: 1 }), "without a line end"],
  ])("refuses %s", (_name, content, message) => expectRefusal(log(content), message));

  test("names a file that is missing", () => expectRefusal(log("", { file: "absent.log" }), /^absent.log: .*ENOENT/));
});

describe("a target file", () => {
  const http = "# shop\nGET http://shop.test/a\nGET /b\n# who\nX-User: 1\nX-User: 2\n\nPOST /c\n@body.json\n";

  test.each([
    ["as vegeta writes it", http],
    ["with CRLF, a BOM and indentation", `\uFEFF${http.replaceAll("\n", " \r\n  ")}`],
    [
      "in JSON",
      `{"method":"GET","url":"http://shop.test/a"}\n{"method":"get","url":"/b","header":{"X-User":["1","2"]}}
      {"method":"POST","url":"/c","body":"e30="}`,
    ],
  ])("gives methods, headers and bodies %s", async (_name, content) => {
    const source = targets(content);
    writeFileSync(join(dirname(source.file), "body.json"), "{}");
    const { lines, requests, notes } = await planned(source);
    expect(lines).toEqual(["0 GET /a", "100 GET /b", "200 POST /c"]);
    expect(requests[1].headers.flat()).toEqual(["X-User", "1", "X-User", "2"]);
    expect(requests[2].body.toString()).toBe("{}");
    expect(notes).toEqual([]);
  });

  test("is aimed at the URL whatever host it names, and the report says so", async () => {
    const result = await planned(targets("GET https://live.test/a?b"));
    expect(result).toMatchObject({ lines: ["0 GET /a?b"], notes: [expect.stringMatching("Only their paths")] });
  });

  test("goes round the targets that have a listed method", async () => {
    const result = await planned(targets("GET /a\nDELETE /b\nGET /c", { methods: ["GET"] }), { repeat: true, most: 3 });
    expect(result).toMatchObject({ lines: ["0 GET /a", "100 GET /c", "200 GET /a"], skipped: { method: 1 } });
  });

  test.each([
    ["", "no target to send"],
    ["GET /a\nhttp://shop.test/b", ':2: expected "METHOD URL"'],
    ["GET shop.test/a", ":1: not an HTTP URL"],
    ["CONNECT /", ":1: CONNECT"],
    ["GET /a\nX(y): z", ":2: not a header"],
    ["POST /a\n@absent.json", ":2: cannot read the body"],
    ['POST /a\n{"name": "x"}', ":2: method"],
    ['{"method":"GET",', ":1: not valid JSON"],
    ['{"method":"GET","url":"/","header":{"A":["b\\r\\nC: d"]}}', ":1: not a header"],
  ])("refuses %j", (content, message) => expectRefusal(targets(content), message));

  test("refuses a body that is over the limit", async () => {
    const body = scratchFile("");
    truncateSync(body, 2 ** 30);
    await expectRefusal(targets(`POST /a\n@${body}`), "limit of 64 MiB");
  });
});
