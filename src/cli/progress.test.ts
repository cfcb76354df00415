import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { escapeControls, typedPath } from "./output.js";
import { step } from "./progress.js";

beforeEach(() => {
  vi.useFakeTimers();
  vi.stubEnv("TERM", "xterm").stubEnv("NO_COLOR", "1");
});
afterEach(() => vi.useRealTimers().unstubAllEnvs());

function screen(settings = {}) {
  const writes = [];
  return { ...settings, writes, write: (text) => writes.push(text) > 0 };
}

test("without a terminal, writes a plain line for each new detail", async () => {
  const output = screen();
  const work = async (detail) => {
    for (const text of ["etcd", "etcd", "the \x1b[2JAPI\nserver"]) {
      vi.advanceTimersByTime(1000);
      detail(text);
    }
    return 7;
  };
  expect(await step("Booting", work, output)).toBe(7);
  expect(output.writes).toEqual([
    "• Booting ...\n",
    "     1s  etcd\n",
    "     3s  the API server\n",
    "✓ Booting (3s)\n",
  ]);
});

test("on a terminal, redraws one line that fits, and ends a failed step with a cross", async () => {
  const output = screen({ isTTY: true, columns: 30 });
  const work = async (detail) => {
    detail("waiting for a machine with a long name");
    vi.advanceTimersByTime(2000);
    throw new Error("no room");
  };
  await expect(step("Booting", work, output)).rejects.toThrow("no room");
  expect(output.writes.slice(-3)).toEqual(["\r\x1b[K⠋ Booting (2s) waiting for a ", "\r\x1b[K", "✗ Booting (2s)\n"]);
  expect(vi.getTimerCount()).toBe(0);
});

test.each([
  ["/var/lib/sendan/demo.kubeconfig", "/var/lib/sendan/demo.kubeconfig"],
  ["/my home/$x", "'/my home/$x'"],
  ["/it's", "'/it'\\''s'"],
])("writes the path %s so that a shell reads it as one word", (path, typed) => {
  expect(typedPath(path)).toBe(typed);
});

test.each([
  ["\x1b[2J\x9b2J\x07\x08\x7f", "\\u001b[2J\\u009b2J\\u0007\\u0008\\u007f"],
  ["true\rfalse", "true\\u000dfalse"],
  ["-\ta diff\r\n+\tof é\r\n", "-\ta diff\r\n+\tof é\r\n"],
])("writes %j so that a terminal obeys nothing but its tabs and line ends", (text, shown) => {
  expect(escapeControls(text)).toBe(shown);
});
