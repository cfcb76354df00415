import type { Command } from "commander";
import { addAudit } from "./audit.js";
import { addBacktest } from "./backtest.js";
import { addRecommend } from "./recommend.js";
import { addRun } from "./run.js";

export function register(program: Command): void {
  const rightsize = program.command("rightsize").description("set memory and CPU requests from measured use");
  for (const add of [addRun, addRecommend, addBacktest, addAudit]) add(rightsize);
}
