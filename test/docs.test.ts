// The manual's links, and the paths to it that the source gives.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execaSync } from "execa";
import { expect, test } from "vitest";

const files = execaSync("git", ["ls-files", "--cached", "--others", "--exclude-standard"], {
  lines: true,
}).stdout.filter(existsSync);
const pages = files.filter((file) => file.endsWith(".md"));
const prose = (page) => readFileSync(page, "utf8").replace(/^ *```.*?^ *```/gms, "");

/** As GitHub makes them from headings. */
function anchors(page) {
  const headings = [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, text]) => text.toLowerCase());
  return headings.map((text) => text.replace(/[^\p{L}\d _-]/gu, "").replaceAll(" ", "-"));
}

function links(page) {
  const targets = [
    ...prose(page)
      .replace(/`[^`\n]*`/g, "")
      .matchAll(/\]\((?!https?:)([^)]+)\)/g),
  ];
  return targets.map(([, target]) => join(target.startsWith("#") ? page + target : join(dirname(page), target)));
}

function resolves(target) {
  const [path, anchor] = target.split("#");
  return existsSync(path) && (!anchor || anchors(path).includes(anchor));
}

test("a link resolves only if both its page and its heading exist", () => {
  const targets = ["docs/cli.md#shared-options", "docs/cli.md#no-such-heading", "docs/no-such-page.md"];
  expect(targets.map(resolves)).toEqual([true, false, false]);
});

test("every link and anchor resolves", () => {
  const broken = pages.flatMap((page) => links(page).flatMap((link) => (resolves(link) ? [] : `${page}: ${link}`)));
  expect(broken).toEqual([]);
});

test("the manual's index lists every page", () => {
  const listed = ["docs/README.md", ...links("docs/README.md")];
  expect(pages.filter((page) => page.startsWith("docs/") && !listed.includes(page))).toEqual([]);
});

test("every page that the source names exists, as does every source file that a page names", () => {
  const missing = (names, pattern) =>
    names.flatMap((file) =>
      (readFileSync(file, "utf8").match(pattern) ?? []).flatMap((path) => (resolves(path) ? [] : `${file}: ${path}`)),
    );
  const sources = files.filter((file) => /\.(tsx?|js|yaml)$/.test(file) && file !== "test/docs.test.ts");
  expect(missing(sources, /\bdocs\/[\w-]+\.md(#[\w-]+)?/g)).toEqual([]);
  const manual = pages.filter((page) => page !== "CHANGELOG.md");
  expect(missing(manual, /(?<=`)(src|test|scripts|addons|examples|monitoring)\/[\w./-]*(?=`)/g)).toEqual([]);
});
