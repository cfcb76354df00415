import { expect, test } from "vitest";
import { asProgress } from "./wait.js";

const server = "https://10.77.0.3:6443";

test.each([
  "Client network socket disconnected before secure TLS connection was established",
  "read ECONNRESET",
  "connect ECONNREFUSED 10.77.0.3:6443",
  "other side closed",
  "no answer in 15 s",
  "Connect Timeout Error (attempted address: 10.77.0.3:6443, timeout: 10000ms)",
  "40A7:error:0A000126:SSL routines:ssl3_read_n:unexpected eof while reading:../ssl/record/rec_layer_s3.c:316:\n",
])("a server that is still starting is not shown as %j", (cause) => {
  const message = `shop-main-1: the cluster's API does not answer: cannot reach ${server}: ${cause}`;
  expect(asProgress(message)).toBe("shop-main-1: waiting for the cluster's API");
  expect(asProgress(`etcd: cannot reach ${server}: ${cause}`)).toBe(`etcd: waiting for ${server} to answer`);
});

test.each([`cannot reach ${server}: certificate has expired`, "shop-main-1: its kubelet has not joined"])(
  "%j is shown as it is",
  (message) => expect(asProgress(message)).toBe(message),
);
