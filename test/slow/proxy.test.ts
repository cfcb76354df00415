// The embedded manager on a host whose only way to its store is a proxy.
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { createServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { systemNamespace } from "../../src/api/names.js";
import { Providers } from "../../src/api/provider.js";
import { openStore } from "../../src/backups/index.js";
import { Secrets } from "../../src/kube/objects/kinds.js";
import { manifestOf, outputOf, sendan } from "../support/cli.js";
import { companyCertificates, listening, startForwardProxy } from "../support/company.js";
import { manager, useOwnManager } from "../support/e2e.js";
import { buildTestImage } from "../support/images.js";
import { startS3 } from "../support/s3.js";

useOwnManager();

test("backups go through the proxy of sendan up, with the host's authorities, and no call to a cluster does", async () => {
  const [s3, company] = await Promise.all([startS3(), companyCertificates()]);
  const folder = await mkdtemp(join(tmpdir(), "sendan-proxy-"));
  onTestFinished(() => Promise.all([s3.stop(), rm(folder, { recursive: true })]));
  await writeFile(join(folder, "root.pem"), company.root);
  const front = createServer(company.chained(company.server), (socket) =>
    pipeline(socket, connect(Number(new URL(s3.settings.endpoint).port), "127.0.0.1"), socket, () => {}),
  );
  const proxy = await startForwardProxy("http", await listening(front));
  const env = { HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url, NO_PROXY: "", SSL_CERT_DIR: folder };
  const behindProxy = (args: string[], input = "") => outputOf(sendan(args, { env, input }));

  await behindProxy(["up"]);
  const { stderr } = await sendan(["up"]);
  expect(stderr).toContain(`through the proxy ${new URL(proxy.url).host}.`);

  const metadata = { namespace: systemNamespace, name: s3.settings.secret };
  await manager.apply(Secrets, { metadata, stringData: s3.secret });
  const backups = { directory: null, s3: { ...s3.settings, endpoint: "https://api.company.test" } };
  await manager.patch(Providers, { name: "local" }, { spec: { backups } });
  await behindProxy(["apply", "-f", "-", "--wait"], manifestOf("shop", {}));
  await behindProxy(["image", "load", await buildTestImage(), "--cluster", "shop"]);
  await behindProxy(["backup", "shop", "--wait"]);
  await behindProxy(["describe", "shop"]);

  const stored = await openStore({ s3: s3.settings }, s3.secret).list("");
  expect(stored.map(({ key }) => key)).toContainEqual(expect.stringContaining("shop"));
  expect(new Set(proxy.asked)).toEqual(new Set(["api.company.test:443"]));
});
