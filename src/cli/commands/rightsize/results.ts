import { createReadStream } from "node:fs";
import { lstat, realpath, stat, writeFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import type { Command } from "commander";
import { Failure, InputError, messageOf } from "../../../errors.js";
import type { Advice, Manifests, Report } from "../../../rightsize/index.js";
import type { ReadOptions } from "../../../rightsize/manifest/read.js";
import { escapeControls } from "../../output.js";
import type { SizingOptions } from "./options.js";

export interface ManifestOptions extends ReadOptions {
  filename?: string[];
}

export function addManifestOptions(command: Command): Command {
  return command
    .optionsGroup("Kustomize and Helm:")
    .option("--release <name>", "the name of a chart's release (default: the chart's own)")
    .option("--fetch", "download remote bases and charts, and kubectl or helm if they are missing");
}

/** Reads and renders what `-f` names, and says what was skipped. It comes before any work whose result could be lost. */
export async function openManifests(options: ManifestOptions & Pick<SizingOptions, "report">): Promise<Manifests> {
  if (options.report !== undefined) await checkReportPath(options.report);
  const { describeSkipped, readManifests } = await import("../../../rightsize/index.js");
  const manifests = await readManifests(options.filename ?? [], options);
  for (const skipped of manifests.skipped) console.error(escapeControls(`Skipped ${describeSkipped(skipped)}`));
  return manifests;
}

/** Does what the shared options ask with the advice: edits the manifest, prints the report, and writes the page. */
export async function reportAndWrite(
  advice: Advice,
  manifests: Manifests,
  options: SizingOptions,
  run: Pick<Report, "load" | "outcome"> = {},
): Promise<void> {
  const rightsize = await import("../../../rightsize/index.js");
  // The advice is worth having even where it cannot be written.
  let refusal: Failure | undefined;
  const edits = await manifests.edit(advice.changes).catch((error) => {
    if (!(error instanceof Failure)) throw error;
    refusal = error;
    return [];
  });
  const report = { ...advice, ...run, diff: rightsize.formatDiff(edits) };

  const skipped = manifests.skipped.length > 0 ? manifests.skipped : undefined;
  if (options.output === "json") console.log(JSON.stringify({ ...rightsize.reportJson(report), skipped }, null, 2));
  else console.log([rightsize.formatTable(report), report.diff.trimEnd()].filter(Boolean).join("\n\n"));

  if (options.report !== undefined) await writeReport(options.report, rightsize.reportHtml(report));
  if (run.outcome?.reason !== undefined) return;
  if (refusal) throw refusal;
  if (options.write) {
    rightsize.writeEdits(edits);
    console.error(edits.map(({ path }) => `Wrote ${path}`).join("\n") || "Nothing to change.");
  } else if (edits.length > 0 && options.output !== "json") {
    console.error("\nNo manifest was changed. Add --write to make these changes.");
  }
}

/** A page may replace a page. Anything else may be an input: a manifest, samples, a log or a kubeconfig. */
async function checkReportPath(path: string): Promise<void> {
  const stats = await stat(path).catch(() => undefined);
  if (!stats?.isFile() || stats.size === 0 || /^\/dev\/(stdout|stderr|fd\/)/.test(path)) return;
  if (/\.html?$/i.test(await realpath(path))) return;
  const start = await text(createReadStream(path, { end: 99 })).catch(() => "");
  if (/^<!doctype html/i.test(start)) return;
  throw new InputError(
    `--report ${path} would overwrite a file that is no report. Give it another path, such as report.html.`,
  );
}

async function writeReport(path: string, html: string): Promise<void> {
  const { writeAtomically } = await import("../../../host/files.js");
  // A rename would put a file in the place of /dev/null, or of the link /dev/stdout.
  const existing = await lstat(path).catch(() => undefined);
  const write = existing && !existing.isFile() ? writeFile : writeAtomically;
  await write(path, html).catch((error) => {
    throw new Failure(`cannot write ${path}: ${messageOf(error)}. Give --report another path.`);
  });
  console.error(`Wrote ${path}`);
}
