import { expect, test } from "vitest";
import { clusterWith, etcdOf, gist, now } from "../../../test/support/decisions.js";
import { timestamp } from "../../kube/objects/objects.js";
import { replaceMember, unreadyEtcdPods } from "./members.js";

const ago = (seconds) => timestamp(now - seconds * 1000);
const states = {
  empty: { seconds: 60, state: { running: { startedAt: ago(60) } } },
  starting: { seconds: 60, state: { running: { startedAt: ago(2) } } },
  crashing: { seconds: 60, state: { terminated: { exitCode: 0 } } },
  unmountable: { seconds: 3600, state: { waiting: {} } },
};

/** The first pods are in these states. A member is as for `etcdOf`, or `n` if it is new, or `-` if it is none. */
function next(pods, letters, { canRejoin = true, healing = {} } = {}) {
  const cluster = clusterWith({ controlPlane: { mode: "hosted" }, etcd: { replicas: 3 }, healing });
  const objects = pods.map((name, index) => ({
    ...{ kind: "Pod", metadata: { name: `etcd-${index}` } },
    status: {
      conditions: [{ type: "Ready", status: "False", lastTransitionTime: ago(states[name].seconds) }],
      initContainerStatuses: [{ state: states[name].state }],
    },
  }));
  const { members, ...etcd } = etcdOf(letters.replace("n", "x"));
  const named = members.flatMap((member, index) =>
    letters[index] === "-" ? [] : { ...member, address: `etcd-${index}`, unstarted: letters[index] === "n" },
  );
  return gist(replaceMember(cluster, unreadyEtcdPods(cluster, objects, now), { ...etcd, members: named }, canRejoin));
}

test.each([
  ["whose volume is empty", ["empty"], "xLv", {}, "remove-member"],
  ["that has been removed", ["empty"], "-Lv", {}, "add-member"],
  ["that has been added again", ["empty"], "nLv", {}, "Joining"],
  ["that runs before its pod says so", ["empty"], "vLv", {}, undefined],
  ["that is only starting", ["starting"], "xLv", {}, undefined],
  ["that has crashed a moment ago", ["crashing"], "xLv", {}, undefined],
  ["that was removed for its corrupt data", ["crashing"], "-Lv", {}, "discard-volume"],
  ["whose volume has long been out of reach", ["unmountable"], "xLv", {}, "discard-volume"],
  ["whose volume may be needed for a quorum", ["unmountable", "unmountable"], "", {}, undefined],
  ["while another is down", ["empty"], "xLx", {}, undefined],
  ["with healing off", ["empty"], "xLv", { healing: { enabled: false } }, undefined],
  ["whose volume is empty, like most", ["empty", "empty"], "", {}, "VolumeLost"],
  ["of the first revision", ["empty"], "xLv", { canRejoin: false }, "VolumeLost"],
])("a hosted etcd member %s", (_, pods, members, options, expected) => {
  expect(next(pods, members, options)).toBe(expected);
});
