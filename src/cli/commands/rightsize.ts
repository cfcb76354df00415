import type { Command } from "commander";
import { addAudit } from "./rightsize-audit.js";
import { addBacktest } from "./rightsize-backtest.js";
import { addRecommend } from "./rightsize-recommend.js";
import { addRun } from "./rightsize-run.js";

export function register(program: Command): void {
  const rightsize = program.command("rightsize").description("set memory and CPU requests from measured use");
  for (const add of [addRun, addRecommend, addBacktest, addAudit]) add(rightsize);
}
