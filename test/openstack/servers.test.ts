// Servers that someone, or some fault, has put in a state in which Nova refuses the usual calls.
import { afterAll, beforeAll, expect, test } from "vitest";
import { region } from "./lab/settings.js";
import { type Gateway, startGateway } from "./support/gateway.js";
import { newProject, type Project, serverRequest, until } from "./support/project.js";

let project: Project;
let gateway: Gateway;
let cloud: ReturnType<Project["connect"]>;

beforeAll(async () => {
  [project, gateway] = await Promise.all([newProject(), startGateway()]);
  cloud = project.connect({ entry: gateway.entry(project.auth) });
});

afterAll(() => gateway?.stop());

async function runningServer(owner: string) {
  const tags = { installation: "servers", owner };
  const { id, portId } = await cloud.compute.createServer(await serverRequest(cloud, tags));
  const list = () => cloud.compute.listServers(tags);
  const becomes = (state: string | undefined) => until(String(state), async () => (await list())[0]?.state === state);
  const act = (action: string, as = project.user) =>
    as.call("POST", "compute", `/servers/${id}/action`, { [action]: null });
  await becomes("running");
  return { id, portId, list, becomes, act };
}

test.each(["pause", "suspend"])("after a %s, a server counts as off, and can be started or deleted", async (action) => {
  const { id, becomes, act } = await runningServer(action);
  await act(action);
  await becomes("stopped");
  await cloud.compute.startServer(id);
  await becomes("running");
  await act(action);
  await becomes("stopped");
  await cloud.compute.deleteServer(id);
  await becomes(undefined);
});

test("a server that is off and in ERROR is started by a hard reboot", async () => {
  const { id, becomes } = await runningServer("error");
  await cloud.compute.stopServer(id, { force: true });
  await becomes("stopped");
  await project.operator.call("POST", "compute", `/servers/${id}/action`, { "os-resetState": { state: "error" } });
  await becomes("failed");
  await cloud.compute.startServer(id);
  await becomes("running");
});

test("a server in rescue cannot be stopped, but can be deleted", async () => {
  const { id, becomes, act } = await runningServer("rescue");
  await act("rescue");
  await until("the rescue", async () => (await project.list("servers")).some(({ status }) => status === "RESCUE"));
  await expect(cloud.compute.stopServer(id, { force: true })).rejects.toMatchObject({ kind: "conflict" });
  await cloud.compute.deleteServer(id);
  await becomes(undefined);
});

test("the project's own lock is lifted, and an administrator's is named", async () => {
  const { id, becomes, act } = await runningServer("lock");
  await act("lock");
  await cloud.compute.stopServer(id, { force: true });
  await becomes("stopped");

  await act("lock", project.operator);
  await expect(cloud.compute.deleteServer(id)).rejects.toThrow(`openstack server unlock ${id}`);
  await act("unlock", project.operator);
  await act("lock");
  await cloud.compute.deleteServer(id);
  await becomes(undefined);
});

test("a server whose cell is down is not taken for gone, and keeps its port", async () => {
  const { id, portId, list } = await runningServer("cell");
  const loseCell = () =>
    gateway.faults.push(
      { on: /^GET \/compute.*\/servers\/detail/, instead: { status: 200, body: '{"servers": []}' } },
      { on: new RegExp(`^GET /compute.*/servers/${id}`), instead: { status: 500 } },
    );
  loseCell();
  await expect(list()).rejects.toThrow(/Its cell may be down/);
  loseCell();
  await expect(cloud.compute.deletePort(portId)).rejects.toThrow(/Its cell may be down/);
  expect(await list()).toMatchObject([{ id, state: "running" }]);
});

test("a server that names no zone goes to the Provider's, and tells its Node where it is", async () => {
  const { compute } = project.connect({ entry: gateway.entry(project.auth), openstack: { zones: ["nova"] } });
  const tags = { installation: "servers", owner: "zoned" };
  const request = await serverRequest(cloud, tags);
  await expect(compute.createServer({ ...request, zone: "west" })).rejects.toMatchObject({ kind: "invalid" });
  const { id } = await compute.createServer(request);
  expect(JSON.parse(gateway.matching(/^POST .*\/servers$/).at(-1).sent).server.availability_zone).toBe("nova");
  const server = await until("it to run", async () =>
    (await compute.listServers(tags)).find(({ state }) => state === "running"),
  );
  expect(server.identity).toEqual({ providerId: `openstack:///${id}`, region, zone: "nova" });
});
