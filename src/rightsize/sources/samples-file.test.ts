import { mkdtemp, rm, truncate, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { deployment } from "../../../test/support/rightsize.js";
import { MiB } from "../usage.js";
import { findWorkloads } from "../workloads.js";
import { readSamples } from "./samples-file.js";

async function fileOf(content) {
  const folder = await mkdtemp(join(tmpdir(), "samples-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, "use.csv"), content);
  return join(folder, "use.csv");
}
const read = async (content, resource = "memory", context = {}) =>
  readSamples({ [resource]: await fileOf(content) }, context);
const valuesIn = ([usage], resource = "memory") => usage[resource].replicas[0].values;
const requesting = (requests) => ({ workloads: findWorkloads([deployment(`{requests: ${requests}}`)]) });

const clean = "time,web/app,db\n0,1048576,2Mi\n60,1.5Mi,\n";

test.each(
  Object.entries({
    "as it should be": clean,
    "with CRLF and a byte order mark": `\uFEFF${clean.replaceAll("\n", "\r\n")}`,
    "in UTF-16": Buffer.from(`\uFEFF${clean}`, "utf16le"),
    "with semicolons": clean.replaceAll(",", ";"),
    "with tabs": clean.replaceAll(",", "\t"),
    "with a title and empty rows": `Memory, last week\n\n${clean.replace("60", ",,\n\n60")}\n`,
    "with quotes, spaces and a last comma": '"time", "web/app" ,db,\n0, "1048576", 2 MiB,\n60,1.5Mi,NaN,\n',
    "with decimal commas": "time;web/app;db\n0,0;1,048576E+06;2Mi\n60,0;1,5Mi;\n",
    "with thousands separators": 'time,web/app,db\n0,"1,048,576",2.097.152\n60,1 572 864,\n',
    "with no cells after a row's last sample": "time,web/app,db\n0,1Mi,2Mi\n30\n60,1.5Mi\n",
    "with empty cells between tabs": "time\tweb/app\tdb\n0\t\t2Mi\n0\t1Mi\t\n60\t1.5Mi\t\n",
    "with a date and quotes in its title": `Memory of "web"; last week\n2025-01-31\n${clean}`,
    "with a spreadsheet's dates": "time;web/app;db\n01.01.1970;1Mi;2Mi\n1970/1/1 12:01 AM;1.5Mi;\n",
    "with a database's dates": "time,web/app,db\n1970-01-01 00:00:00+00,1Mi,2Mi\n1970-01-01 09:01+09,1.5Mi,\n",
    "with units in its headings": "time (s),web/app (MiB),db [KiB]\n0,1,2048\n60,1.5,\n",
    "with a unit after a space, and in a cell": "time;web/app MiB;db (GB)\n0;1;2Mi\n60;1,5;\n",
    "with a row of units": "Memory, last week\ntime,web/app,db\ns,MiB,bytes\n0,1,2097152\n60,1.5,\n",
    "with units for some columns": "time,web/app,db\n,(MiB),-\n0,1,2Mi\n60,1.5,\n",
    "with its times last": "Memory\nweb/app,db,Timestamp\n1Mi,2Mi,0\n1.5Mi,,60\n",
    "with dates under any heading": "web/app,Zeit,db\n1Mi,1970-01-01 00:00,2Mi\n1.5Mi,1970-01-01 00:01,\n",
    "with a column for the time of day": "Date,Time,web/app,db\n1970-01-01,00:00,1Mi,2Mi\n1970-01-01,00:01,1.5Mi,\n",
    "with row numbers": ",time,web/app,db\n0,0,1Mi,2Mi\n1,60,1.5Mi,\n",
    "with remarks": "time,web/app,Who (if any),db,Notes\n0,1Mi,Ops,2Mi,3\n60,1.5Mi,,,restarted,see above\n",
    "with a total under the header": "time,web/app,db\nTotal,2.5Mi,2Mi\n0,1Mi,2Mi\n60,1.5Mi,\n",
    "with totals and a footer":
      "time,web/app,db,Total\n0,1Mi,2Mi,3Mi\nSubtotal,1Mi\n60,1.5Mi,,1.5Mi\n,9Mi,2Mi\nThe end",
    "with its header twice": "time,web/app,db\n0,1Mi,2Mi\ntime,web/app,db\n60,1.5Mi,\n",
    "with a table for each series": "Time,web/app\n0,1Mi\n60,1.5Mi\n\nTime,db\n0,2Mi\n",
    "from Grafana, for Excel": 'sep=,\r\n"Time","web/app","db"\r\n0,1 MiB,2 MiB\r\n60,1.50 MiB,undefined',
    "with a column for each pod": "Time,web-6c8b7d9f4-x7k2p/app,db\n0,1Mi,2Mi\n60,1.5Mi,\n",
    "with label sets": `Time,${[
      'use_bytes{container=""app"", image=""a/b/c/d (1)"", pod=""web-6c8b7d9f4-x7k2p""}',
      'use_bytes{container=""POD"",pod=""web-6c8b7d9f4-x7k2p""}',
      'use_bytes{pod=""web-6c8b7d9f4-x7k2p""}',
      '{pod=""db-0""}',
    ].map((heading) => `"${heading}"`)}\n0,1Mi,9,9Mi,2Mi\n60,1.5Mi,9,9Mi,\n`,
    "with series as rows": 'Series;Time;Value\n"web/app";0;1048576\n"web/app";60;1.5Mi\n"db";0;2Mi\n"db";60;null\n',
    "with a column for each label":
      "Time,container,node,pod,cpu,memory (MiB)\n0,app,a,web-0,9,1\n0,,a,db-0,9,2\n60,app,b,web-0,9,1.5\n",
    "newest first": "time,web/app,db\n60,1.5Mi,\n0,1.048576E+06,2Mi\n",
    "with dates": "time,web/app,db\n1970-01-01T01:00:00+01:00,1Mi,2Mi\n1970-01-01 00:01:00,1.5Mi,\n",
  }),
)("reads a file %s", async (_, content) => {
  expect(await read(content)).toMatchObject([
    { workload: "web", container: "app", memory: { replicas: [{ times: [0, 60_000], values: [MiB, 1.5 * MiB] }] } },
    { workload: "db", container: undefined, memory: { replicas: [{ times: [0], values: [2 * MiB] }] } },
  ]);
});

test("takes columns with one heading for replicas", async () => {
  const [usage, ...rest] = await read("t,shop/web/app,shop/web/app\n0,1,2\n", "memory", { units: { memory: "bytes" } });
  expect([usage.namespace, usage.memory.replicas.map(({ values }) => values), rest]).toEqual(["shop", [[1], [2]], []]);
});

test("needs no heading over the times", async () => {
  expect(await read(",web\n0,5Mi\n")).toMatchObject([
    { workload: "web", memory: { replicas: [{ values: [5 * MiB] }] } },
  ]);
});

test("tells a workload's name from a pod's by the manifest", async () => {
  const set = { ...deployment("{}", { name: "db" }), kind: "StatefulSet" };
  const workloads = findWorkloads([deployment(), set, deployment("{}", { name: "db-2" })]);
  const usages = await read("t,db-0,db-1,db-2,web-2\n0,1Mi,1Mi,1Mi,1Mi\n", "memory", { workloads });
  const replicas = usages.map(({ workload, memory }) => `${workload} ${memory.replicas.length}`);
  expect(replicas).toEqual(["db 2", "db-2 1", "web-2 1"]);
});

test.each([
  ["t;web (MiB);db (MiB)\n0;1.250;20,5\n", 1250],
  ["t;web (MiB);db (MiB)\n0;1.250;20.5\n", 1.25],
  ["t;web (MiB);db (MiB)\n0;1,250;20.5\n", 1250],
  ["t;web (MiB);db (MiB)\n0;1,250;20,5\n", 1.25],
  ["t;web (MiB)\n0;1.250,5\n", 1250.5],
  ["t;web\n0;1.250Gi\n", 1280],
  ["t,web (MiB)\n0,150.250\n", 150.25],
])("reads the mark in %j as the file's other numbers have it", async (content, mebibytes) => {
  expect(valuesIn(await read(content))).toEqual([mebibytes * MiB]);
});

test.each(["t,web\n45688.5,1Mi\n45688.541667,1Mi\n", "t;web\n45688,5;1Mi\n45688,541667;1Mi\n"])(
  "reads a spreadsheet's day numbers in %j",
  async (content) => {
    const [{ memory }] = await read(content);
    expect(memory.replicas[0].times).toEqual(["2025-01-31T12:00Z", "2025-01-31T13:00Z"].map(Date.parse));
  },
);

test.each(["1/2/2025 9:00,1Mi\n13/2/2025 9:00,1Mi\n", "02/01/2025 9:00 AM,1Mi\n02/13/2025 9:00 AM,1Mi\n"])(
  "tells the day from the month by a later date in %j",
  async (rows) => {
    const [{ memory }] = await read(`t,web\n${rows}`);
    expect(memory.replicas[0].times).toEqual(["2025-02-01T09:00Z", "2025-02-13T09:00Z"].map(Date.parse));
  },
);

test.each([
  ["memory", "409600", "{}", "only 409600 bytes", "KiB", 400 * MiB],
  ["memory", "3145728", "{memory: 4Gi}", "only 3145728 bytes, beside a request of 4096Mi", "KiB", 3072 * MiB],
  ["cpu", "240", "{}", "240 cores", "millicores", 240],
  ["cpu", "12.5", "{cpu: 500m}", "12.5 cores, beside a request of 500m", "millicores", 12.5],
  ["cpu", "12", "{cpu: 100m}", "12 cores, beside a request of 100m", "cores", 12_000],
])("asks for the unit of %s that is %s beside %s", async (resource, cell, requests, cause, unit, amount) => {
  const [content, context] = [`t,web\n0,${cell}\n`, requesting(requests)];
  await expect(read(content, resource, context)).rejects.toThrow(`no unit, and its largest number would be ${cause}`);
  expect(valuesIn(await read(content, resource, { ...context, units: { [resource]: unit } }), resource)).toEqual([
    amount,
  ]);
});

test.each([
  ["memory", "3145728", "{memory: 32Mi}", 3 * MiB],
  ["cpu", "3.2", "{cpu: 100m}", 3200],
  ["cpu", "24", "{cpu: 16}", 24_000],
])("believes %s of %s beside %s", async (resource, cell, requests, amount) => {
  expect(valuesIn(await read(`t,web\n0,${cell}\n`, resource, requesting(requests)), resource)).toEqual([amount]);
});

test("reads CPU as millicores", async () => {
  expect((await read("t,web\n0,0.5\n1,250m\n", "cpu"))[0].cpu.replicas[0].values).toEqual([500, 250]);
  expect((await read("t,web (m)\n0,500\n", "cpu"))[0].cpu.replicas[0].values).toEqual([500]);
});

test.each([
  ["", "it has no samples"],
  ["0,100\n", "line 1: the row above it must name the columns"],
  ["t,web\n01/02/2025,5\n", 'line 2: "01/02/2025" is not a time: such dates put either the day or the month first'],
  ["t,web\nnoon,5\n60,5\n", 'line 2: "noon" is not a time'],
  ["t,web\n0,300m\n", "line 2, column web: 300m is 0.3 bytes. Did you mean 300Mi?"],
  ["t,web\n0,-5\n", '"-5" is not an amount'],
  ["t,web\n0,1e400\n", '"1e400" is not an amount'],
  ["t,web\n0,1,5Gi\n", "write numbers without commas"],
  ["t;web;db\n0;1,500Mi;\n", '"1,500Mi" is ambiguous'],
  ["t,web (MiB)\n0,1.500\n", 'line 2, column web: "1.500" is ambiguous'],
  ["t,web (MiB)\n0,980\n60,12.500\n", 'line 3, column web: "12.500" is ambiguous'],
  ["t,web\n45688,1Mi\n45689,1Mi\n", "may be seconds or a spreadsheet's day numbers"],
  ["t,web\n0,1Mi\n60,oops\n", 'line 3, column web: "oops" is not an amount'],
  ["t,web\n0,1Mi\nnoon,1Mi\n60,1Mi\n", 'line 3: "noon" is not a time'],
  ["t,web,db\n0,300Mi,410\n", "column db has no unit"],
  ['t;{cluster="a",pod="web-0"};{cluster="b",pod="web-0"}\n0;1Mi;1Mi\n', 'several clusters: "a", "b"'],
  ['t;use_bytes{pod="web-0"};kube_limits{pod="web-0"}\n0;1Mi;1Mi\n', "several metrics"],
  ['t;cpu_seconds_total{pod="web-0"}\n0;1\n', "is a counter"],
  ["t,web\n2025-02-31T12:00:00Z,5\n", "is not a time"],
  ["t,web,db\n0,1,2\n60,1", "line 3 has 2 cells under 3 headings. Is it cut short?"],
  ["t,web (%)\n0,1\n", 'line 1: "(%)" is not a unit of memory'],
  ["t,web\ns,cores\n0,1\n", 'line 2: "cores" is not a unit of memory'],
  ["t,web (MiB)\ns,GiB\n0,1\n", "has another unit in the row under it"],
  ["t,web/\n0,1\n", '"web/" is not a heading'],
])("refuses %j, and names the cause", async (content, cause) => {
  await expect(read(content)).rejects.toThrow(cause);
});

test("refuses a file past its limits", async () => {
  await expect(read(`t${",a".repeat(10_001)}\n0,1\n`)).rejects.toThrow("more than 10000 columns");
  await expect(read("x".repeat(2 * MiB))).rejects.toThrow("Max Record Size");
  await expect(read(`t,web\n0,${"1".repeat(100_000)}x\n`)).rejects.toThrow("longer than 16 KiB");
  const path = await fileOf(clean);
  await truncate(path, 257 * MiB);
  await expect(readSamples({ memory: path })).rejects.toThrow("larger than 256 MiB");
});
