import { expect, test } from "vitest";
import { changed } from "../../../../test/support/changed.js";
import { keysOf } from "../../../../test/support/seal.js";
import { seal } from "../../../bootstrap/seal.js";
import { chapPurpose } from "../driver.js";
import { preparationFor } from "./filesystem.js";
import { parseStageRequest, withOpenedSecrets } from "./requests.js";

test.each([
  [{ startsWithZeros: true }, "format"],
  [{ signature: "ext4", startsWithZeros: false }, "check"],
  [{ signature: "xfs", startsWithZeros: false }, { refuse: "it holds xfs, not ext4" }],
  [{ signature: "btrfs", startsWithZeros: true }, { refuse: "it holds btrfs, not ext4" }],
  [{ startsWithZeros: false }, { refuse: expect.stringContaining("a damaged one") }],
])("only a blank disk is formatted: %j", (contents, step) => {
  expect(preparationFor(contents)).toEqual(step);
});

const request = {
  volumeId: "abc",
  stagingTargetPath: "/var/lib/kubelet/plugins/kubernetes.io/csi/csi.sendan.dev/0a1b/globalmount",
  publishContext: {
    portal: "192.0.2.1:3260",
    target: "iqn.2026-01.a:b",
    lun: "1",
    initiator: "iqn.2026-01.a:n",
    grant: "0f",
  },
  secrets: { user: "user", secret: "hidden" },
  volumeCapability: { mount: { fsType: "ext4", mountFlags: ["noatime"] } },
};

test("passes mount options on, and keeps the secret out of what is recorded", () => {
  const { connection, options } = parseStageRequest(request);
  expect(options).toEqual(["noatime"]);
  expect(connection).toEqual({ volumeId: "abc", ...request.publishContext });
});

test("opens a sealed CHAP secret, and takes a plain one as it is", () => {
  const keys = keysOf("worker");
  const secrets = { user: "user", secret: seal(keys, "worker", chapPurpose, "hidden") };
  expect(withOpenedSecrets(keys, { ...request, secrets })).toEqual(request);
});

test.each([
  [{ volumeId: "../abc" }, "volume handle"],
  [{ stagingTargetPath: "/var/lib/kubelet/../../../etc" }, "path"],
  [{ publishContext: { target: "iqn.a/../b" } }, "target"],
  [{ publishContext: { portal: null } }, "portal"],
  [{ secrets: { secret: null } }, "nodeStageSecretRef"],
  [{ secrets: { secret: "hidden\nnode.startup = automatic" } }, "CHAP secret"],
  [{ volumeCapability: { mount: null } }, "volumeMode Filesystem"],
  [{ volumeCapability: { mount: { fsType: "xfs" } } }, "only be mounted as ext4"],
])("refuses to stage with %j", (change, why) => {
  const staging = () => parseStageRequest(changed(request, change));
  expect(staging).toThrow(why);
  expect(staging).not.toThrow("hidden");
});
