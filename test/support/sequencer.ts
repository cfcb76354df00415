import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Starts these files before the others of their group. Started late, one of them would run on alone at the end. */
export function longestFirst(longest: RegExp) {
  return class extends BaseSequencer {
    override async sort(files: TestSpecification[]) {
      const isLong = ({ moduleId }: TestSpecification) => Number(longest.test(moduleId));
      return (await super.sort(files)).sort((a, b) => isLong(b) - isLong(a));
    }
  };
}
