import { readFile, writeFile } from "node:fs/promises";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { sendan } from "../../test/support/cli.js";
import {
  openPage,
  patienceMs,
  photograph,
  startBrowser,
  startDashboard,
  startLine,
} from "../../test/support/dashboard.js";
import { startSimulatedManager } from "../../test/support/simulated-manager.js";
import { oneOfEach } from "../../test/support/sizes.js";
import { addAnsweringCluster, startStagedFleet } from "../../test/support/staged-fleet.js";
import { makeTenant, personFor } from "../../test/support/tenants.js";
import { Clusters } from "../api/cluster.js";
import { Machines } from "../api/machine.js";
import { clusterSelector } from "../api/names.js";
import { Rollouts } from "../api/rollout.js";
import { Events } from "../kube/objects/kinds.js";
import { microTimestamp } from "../kube/objects/objects.js";
import { builtInAddons } from "../manager/manifests/built-in-addons.js";

const eventually = (read) => expect.poll(read, { timeout: patienceMs, interval: 100 });
const button = (within, name) => within.getByRole("button", { name, exact: true });
const card = (page, name) => page.getByRole("region", { name, exact: true });
const textOf = (locator) => eventually(() => locator.textContent());
const namesIn = (page) => eventually(async () => (await page.getByRole("rowheader").allTextContents()).sort());
const heading = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();

const mishaps = [];
let browser, manager, staged;

beforeAll(async () => {
  const outcomes = await Promise.allSettled([startBrowser(), startSimulatedManager(), startStagedFleet()]);
  [browser, manager, staged] = outcomes.map(({ value }) => value);
  for (const { reason } of outcomes) if (reason) throw reason;
});
afterAll(() => Promise.all([browser?.close(), manager?.stop(), staged?.stop()]));
afterEach(() => expect(mishaps.splice(0)).toEqual([]));

async function visit(kubeconfig) {
  const dashboard = await startDashboard(kubeconfig);
  const page = await openPage(browser, dashboard.link, mishaps);
  const api = (path, body = undefined, token = dashboard.token) =>
    fetch(`${dashboard.origin}/api/${path}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${token}` },
      body,
    });
  return { ...dashboard, page, api, leave: () => Promise.all([page.close(), dashboard.stop()]) };
}

describe("with the controllers on sim", () => {
  const shop = { namespace: "web", name: "shop" };
  const members = [
    { name: "alice", role: "owner" },
    { name: "victor", role: "viewer" },
  ];
  let owner, viewer;
  const workers = (page) => page.getByRole("list", { name: "Workers: main" }).getByRole("listitem");

  beforeAll(async () => {
    // No member gets a token for a cluster that lacks it.
    await manager.admin.applyAny((await builtInAddons([])).find(({ metadata }) => metadata.name === "guardrails"));
    await makeTenant(manager.admin, "web", { providers: ["sim"], members, quota: { machines: 8 } });
    await makeTenant(manager.admin, "payroll", { providers: ["sim"] });
    const ledger = { namespace: "payroll", name: "ledger" };
    await manager.admin.create(Clusters, {
      metadata: ledger,
      spec: { provider: "sim", ...oneOfEach, version: "1.33.4" },
    });
    [owner, viewer] = await Promise.all(
      members.map(async ({ name }) => visit((await personFor(manager.admin, name)).kubeconfig)),
    );
  });
  afterAll(() => Promise.all([owner?.leave(), viewer?.leave()]));

  test("an owner makes a cluster by keyboard, is told why a first try is refused, and sees it become ready", async () => {
    const { page } = owner;
    await heading(page, "No clusters yet");
    await photograph(page, "empty");
    await button(page, "New cluster").press("Enter");
    const dialog = page.getByRole("dialog", { name: "New cluster" });
    await dialog.waitFor();
    await page.keyboard.type("shop");
    await dialog.getByLabel("Kubernetes version").selectOption("1.32.3");
    const counts = ["etcd", "Control plane", "Ingress"].map((role) => dialog.getByLabel(role));
    expect(await Promise.all(counts.map((count) => count.inputValue()))).toEqual(["3", "2", "2"]);
    for (const count of counts) await count.fill("1");
    await dialog.getByLabel("etcd").fill("2");
    await page.keyboard.press("Enter");
    await textOf(dialog.getByRole("alert")).toContain("spec.etcd.replicas: must be odd");
    await photograph(page, "create");
    await dialog.getByLabel("etcd").fill("1");
    await page.keyboard.press("Enter");
    await heading(page, "shop");
    await eventually(() => workers(page).allTextContents()).toEqual([expect.stringContaining("healthy · 1.32.3")]);
    await page.getByText("Ready", { exact: true }).waitFor();
    await textOf(card(page, "Memory")).toContain("No figures: it is simulated");
  });

  test("the downloaded kubeconfig asks for the member's own token", async () => {
    const { page } = owner;
    const [download] = await Promise.all([page.waitForEvent("download"), button(page, "Download kubeconfig").click()]);
    expect(download.suggestedFilename()).toBe("shop.web.kubeconfig");
    const [{ user }] = parse(await readFile(await download.path(), "utf8")).users;
    expect(Object.keys(user)).toEqual(["exec"]);
    expect(user.exec.args.join(" ")).toContain("token shop --namespace web");
  });

  test("scaling is refused past the quota, and otherwise adds machines", async () => {
    const { page } = owner;
    await button(page, "Scale").click();
    const dialog = page.getByRole("dialog");
    await dialog.getByLabel("Machines").fill("30");
    await button(dialog, "Scale").click();
    await textOf(dialog.getByRole("alert")).toContain("over the Tenant web's quota of machines: the limit is 8");
    await dialog.getByLabel("Machines").fill("2");
    await button(dialog, "Scale").click();
    await eventually(() => workers(page).filter({ hasText: "healthy · " }).count()).toBe(2);
    await eventually(() => page.evaluate(() => document.activeElement.textContent)).toBe("Scale");
  });

  test("a machine's replacement takes its place on the page", async () => {
    const shown = () => workers(owner.page).locator("b").allTextContents();
    const [name, kept] = await shown();
    await manager.admin.delete(Machines, { namespace: "web", name });
    await eventually(shown).toEqual([kept, "shop-main-3"]);
  });

  test("an upgrade that skips a minor is refused in words, and the next minor brings new machines", async () => {
    const { page } = owner;
    await button(page, "Upgrade").click();
    const dialog = page.getByRole("dialog");
    await dialog.getByLabel("Kubernetes version").selectOption("1.34.3");
    await button(dialog, "Upgrade").click();
    await textOf(dialog.getByRole("alert")).toContain("Kubernetes moves one minor version at a time");
    await dialog.getByLabel("Kubernetes version").selectOption("1.33.4");
    await button(dialog, "Upgrade").click();
    await textOf(card(page, "Machines")).toContain("1.33.4");
    await photograph(page, "cluster");
    await textOf(card(page, "Events")).toContain("Kubernetes 1.33.4 on 5 machines");
    await textOf(card(page, "Machines")).not.toContain("1.32.3");
  });

  test("markup in an Event, a search or the address stays text", async () => {
    const { page, origin } = owner;
    const markup = `<img src=x onerror="alert(1)"></li><script>alert(2)</script>`;
    const involvedObject = { kind: "Cluster", ...shop };
    const metadata = { name: "markup", ...clusterSelector(shop) };
    // The page shows the newest Events only. One without an exact time counts from the start of its second.
    const report = { eventTime: microTimestamp(Date.now()), reportingComponent: "test", reportingInstance: "test" };
    const warning = { type: "Warning", reason: "Markup", action: "Markup", message: markup };
    await manager.admin.create(Events, { metadata, involvedObject, ...report, ...warning });
    await textOf(card(page.locator("main"), "Events")).toContain(`Warning ${markup}`);
    expect(await page.locator("main img, main script").count()).toBe(0);
    await page.goto(`${origin}/#/?${new URLSearchParams({ search: markup, tenant: markup, sort: "constructor" })}`);
    await heading(page, "No cluster matches");
    expect(await page.getByRole("searchbox").inputValue()).toBe(markup);
    expect(await page.locator("main img, main script").count()).toBe(0);
  });

  test("a viewer sees only their tenant, has nothing to change it with, and is refused if they try", async () => {
    const { page, api } = viewer;
    await namesIn(page).toEqual(["shop"]);
    expect(await page.getByRole("navigation").getByRole("link").allTextContents()).toEqual(["Clusters"]);
    expect(await button(page, "New cluster").count()).toBe(0);
    await page.getByRole("link", { name: "shop", exact: true }).click();
    await card(page, "Troubles").waitFor();
    expect(await page.getByRole("button").allTextContents()).toEqual(["Download kubeconfig", "Look again"]);
    const refused = await api("clusters/web/shop/scale", JSON.stringify({ pool: "main", replicas: 3 }));
    expect([refused.status, (await refused.json()).error]).toEqual([
      403,
      expect.stringContaining("A viewer only reads"),
    ]);
    expect((await api("clusters/payroll/ledger")).status).toBe(404);
    await makeTenant(manager.admin, "web", { providers: ["sim"], members: members.slice(0, 1) });
  });

  test("an administrator sees every tenant, follows a Rollout, and is told while the manager is away", async () => {
    const port = Number(new URL(manager.connection.server).port);
    const line = await startLine(port);
    const kubeconfig = `${manager.kubeconfigPath}.line`;
    await writeFile(kubeconfig, (await readFile(manager.kubeconfigPath, "utf8")).replace(`:${port}`, `:${line.port}`));
    const { page, leave } = await visit(kubeconfig);
    onTestFinished(() => leave().then(line.stop));
    await namesIn(page).toEqual(["ledger", "shop"]);

    line.cut();
    await textOf(page.getByRole("alert")).toContain("The manager does not answer");
    await namesIn(page).toEqual(["ledger", "shop"]);
    await photograph(page, "away");
    const selector = { matchLabels: { "sendan.dev/tenant": "payroll" } };
    const spec = { to: { version: "1.34.3" }, selector, soak: "1s" };
    await manager.admin.create(Rollouts, { metadata: { name: "winter" }, spec });
    line.mend();
    await page.getByRole("alert").waitFor({ state: "detached" });
    await page.getByRole("link", { name: "Rollouts", exact: true }).click();
    await textOf(card(page, "winter")).toMatch(/Kubernetes 1\.34\.3.*Canary(0 of 1 done, 1 upgrading|1 of 1 done)/);
  });

  test("somebody who was removed from their tenant no longer sees it", async () => {
    await heading(viewer.page, "There is no cluster web/shop that you may see");
    await viewer.page.getByRole("link", { name: "Back to the clusters" }).click();
    await heading(viewer.page, "You are a member of no tenant");
  });
});

describe("with 860 clusters", () => {
  let administrator, page;
  beforeAll(async () => {
    administrator = await visit(staged.kubeconfigPath);
    page = administrator.page;
  });
  afterAll(() => administrator?.leave());

  test("all are counted and mapped, and the table starts with those that need a person", async () => {
    await textOf(card(page, "Clusters")).toContain("831 of 860 ready");
    expect(await card(page, "By tenant").locator("a").count()).toBe(860);
    const first = (await page.getByRole("rowheader").allTextContents()).slice(0, 2);
    expect(first.sort()).toEqual(staged.failed.map(({ cluster }) => cluster.split("/")[1]).sort());
    await photograph(page, "fleet");
    await button(page, "Next").click();
    await page.getByText("51–100 of 860 clusters").waitFor();
  });

  test("search and filters narrow them down, and survive a reload", async () => {
    await page.keyboard.press("/");
    await page.keyboard.type("EDGE-3");
    await page.getByLabel("Tenant filter").selectOption("identity");
    await namesIn(page).toEqual(["edge-3", "edge-33", "edge-39"]);
    await page.reload();
    await namesIn(page).toHaveLength(3);
    await staged.client.delete(Clusters, { namespace: "identity", name: "edge-33" });
    await namesIn(page).toEqual(["edge-3", "edge-39"]);
  });

  test("a Rollout shows each wave, and why clusters failed", async () => {
    await page.getByRole("link", { name: "Rollouts", exact: true }).click();
    await textOf(page.locator("[aria-current=step]")).toContain("Wave 3234 of 344 done, 22 upgrading, 2 failed");
    await textOf(card(page, "to-1.34.3")).toContain(`${staged.failed[0].cluster} ${staged.failed[0].cause}`);
    await photograph(page, "rollouts");
  });

  test("memory is asked of the clusters on demand, and a missing figure says why", async () => {
    const { serveMetrics } = await addAnsweringCluster(staged, { namespace: "default", name: "real" });
    await page.goto(`${administrator.origin}/#/clusters/default/real`);
    await textOf(card(page, "Memory")).toContain("2 GiB requested. No figure for its use: it serves no metrics");
    await textOf(card(page, "Troubles")).toContain("Pod default/web-0");
    await serveMetrics();
    await page.getByRole("link", { name: "Clusters", exact: true }).click();
    await button(page, "Measure").click();
    await textOf(card(page, "Memory")).toMatch(/512 MiB used, 2 GiB requested.*In 1 of 860 .*None for 859 .*simulated/);
    await button(page, "Memory used / requested").click();
    await textOf(page.getByRole("rowheader").first()).toBe("real");
    await photograph(page, "memory");
  });

  test("a page that is up to date is sent only what changes", async () => {
    const update = async (since) => (await administrator.api(`fleet?since=${since}`)).json();
    const { revision } = await update(0);
    await staged.client.patch(Clusters, { namespace: "maps", name: "api-1" }, { metadata: { labels: { env: "lab" } } });
    await eventually(async () => (await update(revision)).clusters.map(({ key }) => key)).toEqual(["maps/api-1"]);
  });

  test("nothing is answered without the token, no other site is let in, and bad requests are refused", async () => {
    const { api, origin, token } = administrator;
    expect(origin).toMatch(/^http:\/\/127\.0\.0\.1:/);
    expect(administrator.link).toContain(token);
    expect(page.url()).not.toContain(token);
    expect((await api("fleet", undefined, "wrong")).status).toBe(401);
    expect((await fetch(`${origin}/api/measure?token=${token}`, { method: "POST", body: "{}" })).status).toBe(401);
    const headers = { origin: "http://other.test", "access-control-request-headers": "authorization" };
    const preflight = await fetch(`${origin}/api/fleet`, { method: "OPTIONS", headers });
    expect(preflight.headers.has("access-control-allow-origin")).toBe(false);
    expect((await fetch(origin)).headers.get("content-security-policy")).toMatch(
      /^default-src 'none'; script-src 'self';/,
    );
    expect((await api("clusters", "{")).status).toBe(400);
    expect(await (await api("clusters/maps/api-1/scale", `{"pool":"gpu"}`)).text()).toContain("there is no pool");
    expect((await api("measure", " ".repeat(2 ** 20 + 1))).status).toBe(413);

    const stranger = await openPage(browser, origin, mishaps);
    await heading(stranger, "This page needs its link");
    await stranger.goto(administrator.link);
    await heading(stranger, "Fleet");
    // Every test ends with no mishap on record, which says something only if one would be noticed.
    expect(mishaps).toEqual([]);
    await stranger.evaluate(() => reportError(new Error("staged")));
    await eventually(() => mishaps.splice(0)).toEqual(["staged"]);
    await stranger.close();
  });

  test("a taken port is explained, and Ctrl-C ends the dashboard, which its page notices", async () => {
    const env = { SENDAN_KUBECONFIG: staged.kubeconfigPath };
    const second = await sendan(["dashboard", "--port", new URL(administrator.origin).port], { env });
    expect([second.exitCode, second.stderr]).toEqual([1, expect.stringContaining("Choose another --port")]);
    const { exitCode, stdout, stderr } = await administrator.stop();
    expect(exitCode).toBe(0);
    expect(stdout).toContain(administrator.token);
    expect(stderr).not.toContain(administrator.token);
    await textOf(page.getByRole("alert")).toContain("The dashboard's server does not answer");
  });
});
