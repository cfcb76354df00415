import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { cloudConfig, memberData, prepareHost, TestCloud, whoAnswers } from "../../../test/support/local-cloud.js";
import { listMachineImages } from "../../images/catalog.js";
import { waitFor } from "../../time.js";
import { readEndpoint } from "../remote/endpoint.js";
import { purgeCloud, stopCloud } from "./index.js";
import { machineLayout } from "./layout.js";
import { removeCgroups, unmountBelow } from "./leftovers.js";
import { findInit } from "./runc.js";
import { stopServices } from "./services.js";

let image: string;
beforeAll(async () => {
  image = await prepareHost();
});

function newHome() {
  const home = new TestCloud(image);
  onTestFinished(() => home.purge());
  return home.start();
}

/** Notes each run of its commands, and each clean shutdown. */
const diarist = cloudConfig({
  write_files: [
    { path: "/etc/note", content: "as written" },
    {
      path: "/etc/systemd/system/farewell.service",
      content: "[Service]\nRemainAfterExit=yes\nExecStop=touch /var/farewell\n",
    },
  ],
  runcmd: [
    ["mktemp", "--tmpdir=/srv"],
    ["systemctl", "start", "farewell"],
  ],
});

test("after a stop, and after a reboot of the host, exactly the machines that ran come back", async () => {
  const home = await newHome();
  const [kept, member, off, died] = await Promise.all([
    home.boot("kept", diarist),
    home.boot("member", memberData),
    home.boot("off", diarist),
    home.boot("died"),
  ]);
  const port = await home.cloud.compute.createPort({ name: "lb", tags: {}, network: "front" });
  const { id } = await home.cloud.loadBalancers.create({
    name: "lb",
    tags: {},
    portId: port.id,
    listeners: [{ port: 7000, memberPort: 7000, proxyProtocol: false }],
    allowedSources: ["0.0.0.0/0"],
    healthCheck: { protocol: "http", port: 8080, path: "/" },
    closeUnhealthy: false,
  });
  await home.cloud.loadBalancers.setMembers(id, [{ name: "member", address: member.address, draining: false }]);
  await home.exec(kept, "sed", "--in-place", "s/written/edited/", "/etc/note");
  await home.cloud.compute.stopServer(off.id, { force: false });
  await home.becomes(off, "stopped");
  expect(existsSync(join(machineLayout(home.layout, off.id).disk, "var/farewell"))).toBe(true);
  await home.faults.freeze(kept.id);
  const [endpoint, facts] = [readEndpoint(home.folder), await home.cloud.describe()];

  // This one powers off while no daemon is there to see it.
  await home.kill("SIGTERM");
  await home.exec(died, "systemctl", "poweroff");
  await waitFor("the power-off", () => !findInit(home.layout, died.id));
  await stopCloud(home.folder);
  expect(await home.traces()).toEqual([]);

  const comesBack = async () => {
    await home.start();
    const states = await Promise.all([kept, member, off, died].map((server) => home.stateOf(server)));
    expect(states).toEqual(["running", "running", "stopped", "stopped"]);
    expect([readEndpoint(home.folder), (await home.cloud.describe()).project]).toEqual([endpoint, facts.project]);
    await waitFor("the member to answer", async () => (await whoAnswers(port.address)) === "member");
    await home.booted(kept);
    expect((await home.exec(kept, "test", "-e", "/var/farewell")).exitCode).toBe(0);
    expect((await home.exec(kept, "cat", "/etc/note")).stdout).toBe("as edited");
    expect((await home.exec(kept, "ls", "/srv")).stdout).toMatch(/^tmp\.\w+$/);
  };
  await comesBack();

  // What a reboot does: processes and mounts end, and nothing is written down.
  await home.kill();
  await stopServices(home.layout, "all");
  await removeCgroups(home.layout.name);
  await unmountBelow(home.layout.run);
  await comesBack();

  await home.exec(kept, "systemctl", "poweroff");
  await home.becomes(kept, "stopped");
});

test("a daemon killed in the middle of boots finishes them, and each machine's commands run once", async () => {
  const home = await newHome();
  const servers = [];
  for (const stage of ["bundle", "root", "pidFile"]) {
    const server = await home.createServer("late", diarist);
    await waitFor(stage, () => existsSync(machineLayout(home.layout, server.id)[stage]), { intervalMs: 2 });
    await home.kill();
    await home.start();
    servers.push(server);
  }
  for (const server of servers) {
    await home.booted(server);
    expect((await home.exec(server, "ls", "/srv")).stdout).toMatch(/^tmp\.\w+$/);
  }
});

test("a purge leaves nothing after a crash, with a frozen machine, a half-made one and damaged state", async () => {
  const home = await newHome();
  await home.faults.freeze((await home.boot("frozen")).id);
  const { root } = machineLayout(home.layout, (await home.createServer("half")).id);
  const mounted = () => readFileSync("/proc/self/mountinfo", "utf8").includes(root);
  await waitFor("the boot to begin", () => mounted() || existsSync(join(root, "../init.pid")), { intervalMs: 2 });
  await home.kill();
  writeFileSync(join(home.folder, "state.json"), "{");
  expect((await home.spawn()).stderr).toContain("state.json is damaged");
  expect(await home.traces()).not.toEqual([]);

  await purgeCloud(home.folder);
  expect(await home.traces()).toEqual([]);
  expect(existsSync(home.folder)).toBe(false);
  const { layers } = (await listMachineImages()).find(({ name }) => name === image);
  expect(existsSync(join(layers.at(-1), "usr/lib/systemd/systemd"))).toBe(true);
});

test("two homes get different ranges, even while one is stopped, and purging one spares the other", async () => {
  const first = await newHome();
  const { ranges } = await first.cloud.describe();
  await stopCloud(first.folder);
  const second = await newHome();
  expect((await second.cloud.describe()).ranges).not.toEqual(ranges);
  await first.start();
  expect((await first.cloud.describe()).ranges).toEqual(ranges);
  const [one, other] = await Promise.all([first.boot("first", memberData), second.boot("second", memberData)]);
  await waitFor("the first to answer", async () => (await whoAnswers(one.address)) === "first");
  await first.purge();
  expect(await whoAnswers(other.address)).toBe("second");
});
