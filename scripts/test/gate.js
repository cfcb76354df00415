// `npm test`. CONTRIBUTING.md says what belongs in it.
import { runSuite, sumUp, vitest } from "./suite.js";

// These only compute, and the next mostly wait, so they run in the time that those leave.
const decisions = ["nice", "-n", "10", ...vitest("--project=unit", "--project=simulation", "--maxWorkers=2")];
const runs = await Promise.all([
  runSuite("unit and simulation", decisions, { background: true }),
  runSuite("api and host", vitest("--project=api", "--project=host", "--maxWorkers=3")),
]);
// Its nine machines need both cores.
runs.push(await runSuite("journey", vitest("--project=journey")));
sumUp(runs);
