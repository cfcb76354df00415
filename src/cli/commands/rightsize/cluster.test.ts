import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { sendan } from "../../../../test/support/cli.js";
import { recordingServer, scratchFile } from "../../../../test/support/load.js";

test("right-sizing goes to the cluster that KUBECONFIG names, on a computer with no manager", async () => {
  const cluster = await recordingServer((_request, response) => response.writeHead(403).end());
  const kubeconfig = scratchFile(`
current-context: shop
contexts: [{name: shop, context: {cluster: shop}}]
clusters: [{name: shop, cluster: {server: "${cluster.url}"}}]
`);
  const home = dirname(kubeconfig);
  const env = { KUBECONFIG: kubeconfig, HOME: home, SENDAN_HOME: join(home, "none"), SENDAN_KUBECONFIG: undefined };
  const { stderr } = await sendan(["rightsize", "audit"], { env });
  expect(cluster.lines(), stderr).toContainEqual(expect.stringMatching(/^GET \/api/));
});
