import { readFileSync } from "node:fs";
import { execa } from "execa";
import { expect, test } from "vitest";

test.each(["resources.md", "troubleshooting.md"])(
  "docs/%s is what `npm run build && node scripts/reference.js` writes",
  async (page) => {
    const { stdout } = await execa(process.execPath, ["scripts/reference.js", "--print", page], {
      stripFinalNewline: false,
    });
    expect(readFileSync(`docs/${page}`, "utf8")).toBe(stdout);
  },
);
