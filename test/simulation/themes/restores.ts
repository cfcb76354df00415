import { Backups } from "../../../src/api/backup.js";
import type { StartTheme } from "./theme.js";

/** Backups and restores at any moment. Their rules are in rules.ts, since any history may lose its quorum. */
export const restores: StartTheme = (sim) => {
  const backUp = () => {
    sim.note("USER asks for a backup");
    sim.create(Backups, `manual-${sim.api.version}`, { cluster: "shop" });
  };
  const restore = () => {
    const taken = sim.api.list(Backups).filter(({ spec, status }) => spec.cluster === "shop" && status?.takenAt);
    const { name: backup } = sim.random.pick(taken).metadata;
    sim.restore({ backup, skipBackup: sim.random.chance(0.2) });
  };
  return { actions: [backUp, restore, restore] };
};
