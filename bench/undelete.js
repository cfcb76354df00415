// How long a real cluster takes to be deleted, with its last backup, and to be brought back.
import { join } from "node:path";
import { packageRoot } from "../dist/host/paths.js";
import { seconds } from "./timing.js";

/** `sendan` runs the command against a manager that is up, with its images cached. */
export async function run({ sendan }) {
  const making = await seconds(() => sendan("apply", "-f", join(packageRoot, "examples/cluster.yaml"), "--wait"));
  const deletion = await seconds(() => sendan("delete", "shop", "--yes", "--wait"));
  const undeletion = await seconds(() => sendan("undelete", "shop", "--wait"));
  return [
    { measure: "sendan delete, to no machine left", value: `${deletion.toFixed(1)} s`, target: "30 s or less" },
    {
      measure: "sendan undelete, to Ready",
      value: `${undeletion.toFixed(1)} s`,
      target: "60 s or less",
      note: `${(undeletion / making).toFixed(1)} times the ${making.toFixed(1)} s that it took to make`,
    },
  ];
}
