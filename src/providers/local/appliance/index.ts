// The local cloud's load balancers, by themselves: HAProxy on any Linux host, for the machines of any cloud.
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import type { Logger } from "pino";
import { z } from "zod";
import { createAuthority, issue } from "../../../bootstrap/pki.js";
import { Failure } from "../../../errors.js";
import { removeTree, writeAtomically } from "../../../host/files.js";
import { stopDaemon } from "../../../host/processes.js";
import { addressesIn } from "../../../ipv4.js";
import { parseDuration } from "../../../time.js";
import { type Appliance, CloudError } from "../../drivers.js";
import { checked } from "../../remote/checked.js";
import { serveAppliance } from "../../remote/server.js";
import { asId, asTags, balancerDriver } from "../api.js";
import { Balancers, setAddress } from "../balancers.js";
import { run } from "../commands.js";
import { claimFolders, keepReconciling } from "../daemon.js";
import { Firewall } from "../firewall.js";
import { balancerRules } from "../firewall-rules.js";
import { cloudLayout, type Layout } from "../layout.js";
import { hasLink } from "../network.js";
import { createPort, deletePort, listPorts } from "../ports.js";
import { balancerRequest, portRequest } from "../requests.js";
import { stopServices } from "../services.js";
import { balancingState, readStored, Store } from "../state.js";
import { type ApplianceSettings, checkSettings } from "./settings.js";

/** The certificates are never renewed: the authority's key is in the same folder, so renewal would add no safety. */
const lifetimeMs = parseDuration("36500d");

const schema = balancingState.extend({
  link: z.string(),
  token: z.string(),
  authority: z.object({ cert: z.string(), key: z.string() }),
});
type State = z.output<typeof schema>;

/** Requests carry the name that the Provider gives this appliance. It is accepted and ignored. */
const kind = z.string().optional();

/** An appliance has no network namespace of its own, so it uses the host's. */
const layoutIn = (folder: string): Layout => ({ ...cloudLayout(folder), namespace: "/proc/self/ns/net" });
const nftTable = ({ name }: Layout) => name.replace("-", "_");
const readState = ({ folder }: Layout) => readStored(folder, schema, "start the appliance in an empty folder.");

async function openStore(layout: Layout, link: string): Promise<Store<State>> {
  const state = readState(layout) ?? {
    ...{ version: 1 as const, lastAddress: {}, ports: [], balancers: [], link },
    token: randomBytes(32).toString("base64url"),
    authority: await createAuthority("sendan-appliance-ca", lifetimeMs),
  };
  if (state.link !== link && state.balancers.length > 0) {
    throw new Failure(
      `the appliance in ${layout.folder} has load balancers on ${state.link}. Keep --link ${state.link}.`,
    );
  }
  const store = new Store(layout.folder, { ...state, link });
  await store.save();
  return store;
}

function applianceDrivers(store: Store<State>, balancers: Balancers, range: string): Appliance {
  const pool = { range, addresses: addressesIn(range) };
  const [portShape, balancerShape] = [portRequest.extend({ balancerKind: kind }), balancerRequest.extend({ kind })];
  return {
    compute: {
      listPorts: async (tags) => listPorts(store.state, asTags(tags)),
      async createPort(sent) {
        const request = checked("port", portShape, sent);
        if (request.groups?.length) throw new CloudError("invalid", "an appliance has no security groups");
        return createPort(store, pool, request);
      },
      deletePort: async (id) => deletePort(store, asId(id)),
    },
    loadBalancers: {
      ...balancerDriver(balancers),
      async create(sent) {
        const { kind, ...request } = checked("balancer", balancerShape, sent);
        return balancers.create(request);
      },
    },
  };
}

/**
 * Brings the load balancers to their stored state, adopting those that still run, and then answers. Resolves to the
 * folder that holds the three values of a Provider's Secret.
 */
export async function startAppliance(settings: ApplianceSettings, log: Logger): Promise<string> {
  checkSettings(settings);
  const { url, link, addresses, members } = settings;
  if (!(await hasLink("host", link))) throw new Failure(`this host has no link ${link}. List them with: ip link`);
  const layout = layoutIn(settings.folder);
  await claimFolders(layout);
  const store = await openStore(layout, link);
  const { token, authority } = store.state;
  const firewall = new Firewall(layout, () => balancerRules(nftTable(layout), store.state.balancers));
  const balancers = new Balancers({ layout, store, firewall, linkCarrying: () => link, memberRanges: members }, log);
  await stopServices(layout, "strays");
  await keepReconciling(layout, () => balancers.reconcile(), log);

  const secret = join(layout.folder, "secret");
  for (const [name, value] of Object.entries({ url, token, ca: authority.cert })) {
    await writeAtomically(join(secret, name), value, { mode: 0o600 });
  }
  const hosts = [new URL(url).hostname];
  const tls = await issue(authority, { commonName: "sendan-appliance", hosts, usages: ["server"], lifetimeMs });
  const onError = (err: unknown, call: string) => log.error({ err, call }, "a call failed");
  await serveAppliance(applianceDrivers(store, balancers, addresses), { url, token }, { tls, onError });
  return secret;
}

/** Takes its processes, addresses and rules off the host. The next start brings them back. */
export async function stopAppliance(folder: string): Promise<void> {
  const layout = layoutIn(folder);
  await stopDaemon(layout.daemonPidFile);
  const state = readState(layout);
  if (!state)
    throw new Failure(`no appliance has run in ${layout.folder}. Give the --folder that it was started with.`);
  await stopServices(layout, "all");
  for (const { address } of state.balancers) await setAddress(layout, address, state.link, "absent");
  const table = `table ip ${nftTable(layout)}`;
  await run(["nft", "--file", "-"], { input: `${table}\ndelete ${table}\n` });
  await removeTree(layout.run);
}
