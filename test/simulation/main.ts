// `npm run simulate`.
import { Command, InvalidArgumentError, Option } from "commander";
import { explain, runSeed, themes } from "./chaos.js";

function count(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("Give a whole number above zero.");
  return Number(text);
}

const {
  seed,
  seeds,
  from,
  themes: only,
} = new Command("npm run simulate --")
  .description("Runs the controllers through random changes and faults, on a virtual clock.")
  .option("--seeds <count>", "how many seeds to run", count, 200)
  .option("--from <seed>", "the first of them", count, 1)
  .option("--seed <seed>", "run this one only, and print its whole trace", count)
  .addOption(new Option("--themes [names...]", "use just these in every seed").choices(Object.keys(themes)))
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const cpuSeconds = () => Math.round((process.cpuUsage().user + process.cpuUsage().system) / 1e6);

const [first, total] = seed ? [seed, 1] : [from, seeds];
let [failed, steps] = [0, 0];
for (let done = 1; done <= total; done++) {
  const outcome = await runSeed(first + done - 1, { only: only === true ? [] : only });
  steps += outcome.steps;
  if (seed) console.log(outcome.trace.join("\n"));
  if (outcome.failure) {
    // One trace is enough to start on.
    console.log(seed || failed > 0 ? `seed ${outcome.seed}: ${outcome.failure}` : explain(outcome));
    failed++;
  }
  if (done % 100 === 0 && done < total) console.error(`${done} of ${total} seeds, ${cpuSeconds()} s of CPU`);
}
console.log(`${total - failed} of ${total} seeds passed: ${steps} steps, ${cpuSeconds()} s of CPU`);
process.exitCode = failed > 0 ? 1 : 0;
