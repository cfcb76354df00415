// The seeds after those of the gate.
import { testSeeds } from "../simulation/sweep.js";

testSeeds(21, 400);
