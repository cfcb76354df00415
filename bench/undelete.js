// How long a real cluster takes to be deleted, with its last backup, and to be brought back.
import { join } from "node:path";
import { packageRoot } from "../dist/host/paths.js";
import { rounds, row, seconds } from "./timing.js";

/** `sendan` runs the command against a manager that is up, with its images cached. */
export async function run({ sendan }) {
  await sendan("apply", "-f", join(packageRoot, "examples/cluster.yaml"), "--wait");
  const [deletions, returns] = [[], []];
  for (let round = 0; round < rounds; round++) {
    deletions.push(await seconds(() => sendan("delete", "shop", "--yes", "--wait")));
    returns.push(await seconds(() => sendan("undelete", "shop", "--wait")));
  }
  return [
    row("sendan delete, to no machine left", deletions),
    row("sendan undelete, to Ready", returns, "60 s or less"),
  ];
}
