import { once } from "node:events";
import { createServer } from "node:http";
import { delimiter, dirname } from "node:path";
import { beforeAll, onTestFinished } from "vitest";
import { helmProgram, kubernetesPrograms } from "../../src/host/programs.js";
import { managerVersion } from "../../src/images/versions.js";

/** Puts the real kubectl, which has kustomize built in, and helm first on PATH. */
export function useRenderers() {
  beforeAll(async () => {
    const [kubernetes, helm] = await Promise.all([kubernetesPrograms(managerVersion), helmProgram()]);
    process.env.PATH = [kubernetes, dirname(helm), process.env.PATH].join(delimiter);
  });
}

/** A site on loopback, for one test, that lists what it was asked for. */
export async function siteOf(files) {
  const asked = [];
  const server = createServer(({ url }, response) => {
    asked.push(url);
    response.writeHead(files[url] ? 200 : 404).end(files[url]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${server.address().port}`, asked };
}
