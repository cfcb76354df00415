// A folder plays /proc/sys, so nothing here touches this host's kernel.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { checkKernelSettings, ensureKernelSettings } from "./kernel-settings.js";

const [instances, bridgeCalls] = ["fs/inotify/max_user_instances", "net/bridge/bridge-nf-call-iptables"];

function kernelWith(files: Record<string, string>) {
  const sysctls = mkdtempSync(join(tmpdir(), "sendan-sysctls-"));
  onTestFinished(() => rmSync(sysctls, { recursive: true }));
  const write = (path, text) => {
    mkdirSync(join(sysctls, path, ".."), { recursive: true });
    writeFileSync(join(sysctls, path), text);
  };
  for (const [path, text] of Object.entries(files)) write(path, text);
  const read = (path) => readFileSync(join(sysctls, path), "utf8").trim();
  return { sysctls, loadModule: vi.fn(async () => write(bridgeCalls, "1")), read };
}

const statuses = (kernel) => checkKernelSettings(kernel).map(({ status }) => status);

test("a stock kernel gets its module and its instances, and its own bridges stay unfiltered", async () => {
  const kernel = kernelWith({ [instances]: "128" });
  expect(statuses(kernel)).toEqual(["warning", "warning"]);
  await ensureKernelSettings(() => {}, kernel);
  expect([kernel.read(instances), kernel.read(bridgeCalls)]).toEqual(["1024", "0"]);
  expect(statuses(kernel)).toEqual(["ok", "ok"]);
});

test("a kernel that has enough is left as it is", async () => {
  const kernel = kernelWith({ [instances]: "8192", [bridgeCalls]: "1" });
  await ensureKernelSettings(() => {}, kernel);
  expect([kernel.read(instances), kernel.read(bridgeCalls)]).toEqual(["8192", "1"]);
  expect(kernel.loadModule).not.toHaveBeenCalled();
});

test("where nothing can be changed, one command is given for all that lacks", async () => {
  const kernel = kernelWith({});
  kernel.loadModule.mockRejectedValue(new Error("not permitted"));
  await expect(ensureKernelSettings(() => {}, kernel)).rejects.toThrow(
    /\n {2}sysctl --write fs.inotify.max_user_instances=1024 && modprobe br_netfilter$/,
  );
});
