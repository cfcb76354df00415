import { AccessRequests } from "../../../src/api/access-request.js";
import { Addons } from "../../../src/api/addon.js";
import { Clusters } from "../../../src/api/cluster.js";
import { guardrailsAddon, lastPolicy } from "../../../src/api/guardrails.js";
import { LoadBalancers } from "../../../src/api/load-balancer.js";
import { Tenants } from "../../../src/api/tenant.js";
import { envelopeKeys } from "../../../src/bootstrap/envelope.js";
import { RoleBindings } from "../../../src/kube/objects/rbac.js";
import { differ } from "../outcome.js";
import type { StartTheme } from "./theme.js";

const people = ["ada", "bob", "cy"];
const roles = ["owner", "viewer"];
export const { publicKey } = envelopeKeys();
const guardrails = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ${lastPolicy}}
`;

/** The cluster belongs to a Tenant, whose members come and go, ask for tokens, and use up its load balancers. */
export const tenants: StartTheme = (sim) => {
  const { api, random, rules } = sim;
  const ref = { name: "default" };
  const tenant = () => api.get(Tenants, ref);
  const holders = ({ spec }, role: string) => spec.members.flatMap((one) => (one.role === role ? one.name : []));
  const inNamespace = (kind) => api.list(kind).filter(({ metadata }) => metadata.namespace === ref.name);
  const serviceBalancers = () => inNamespace(LoadBalancers).filter(({ spec }) => spec.service);
  const pickSpec = () => ({
    members: people.flatMap((name) => (random.chance(0.7) ? { kind: "User", name, role: random.pick(roles) } : [])),
    quota: { loadBalancers: random.between(0, 2) },
  });

  rules.onWrite("issueMemberToken", ({ namespace, name }) => {
    const role = roles.find((one) => namespace.includes(one));
    if (!rules.lately(Tenants, ref.name).some((state) => holders(state, role).includes(name))) {
      sim.violate(`${name}, who is no ${role}, was given a token`);
    }
  });
  rules.onWrite("create loadbalancers", ({ metadata, spec }) => {
    const quota = Math.max(...rules.lately(Tenants, ref.name).map((state) => state.spec.quota.loadBalancers));
    const isNew = spec.service && metadata.namespace === ref.name && !api.get(LoadBalancers, metadata);
    if (isNew && serviceBalancers().length >= quota) sim.violate(`${metadata.name} is over the quota of ${quota}`);
  });
  rules.onWrite("delete namespaces", () => {
    if (inNamespace(Clusters).length > 0) sim.violate("a Tenant's namespace was deleted with a cluster in it");
  });
  rules.onWrite("delete clusters", ({ name }) =>
    sim.violate(`${name} went with its Tenant, and would lose its volumes`),
  );

  function prepare() {
    sim.create(Addons, guardrailsAddon, { manifests: guardrails });
    sim.create(Tenants, ref.name, { providers: ["sim"], ...pickSpec() });
    // This keeps the Tenant's deletion from ending the history.
    return { storage: { onDelete: "delete" } };
  }

  function changeTenant() {
    const spec = pickSpec();
    sim.note(`USER changes the Tenant: ${JSON.stringify(spec)}`);
    api.patch(Tenants, ref, { spec });
  }

  async function askForTokens() {
    sim.note("USER: everybody asks for a token");
    for (const username of people) {
      sim.create(AccessRequests, `${username}-${api.version}`, { cluster: "shop", username, publicKey });
    }
    await sim.run(random.between(0, 5000));
    if (random.chance(0.5)) changeTenant();
  }

  function spoilBinding() {
    const binding = random.pick(inNamespace(RoleBindings));
    if (!binding) return;
    sim.note(`FAULT: someone spoils the RoleBinding ${binding.metadata.name}`);
    if (random.chance(0.5)) api.delete(RoleBindings, binding.metadata);
    else api.patch(RoleBindings, binding.metadata, { subjects: [{ kind: "User", name: "stranger" }] });
  }

  function deleteTenant() {
    sim.note("USER deletes the Tenant");
    api.delete(Tenants, ref);
  }

  function* unfinished() {
    const accounts = Object.values(sim.scene().served?.content.addons ?? {}).map(({ object }) => object);
    for (const role of roles) {
      const members = holders(tenant(), role);
      const { subjects = [] } = api.get(RoleBindings, { namespace: ref.name, name: `sendan-${role}` }) ?? {};
      yield* differ(
        `the ${role}s in the manager`,
        subjects.map(({ name }) => name),
        members,
      );
      const own = accounts.filter(({ metadata }) => metadata.namespace === `sendan-${role}s`);
      for (const { metadata } of own) if (!members.includes(metadata.name)) yield `${metadata.name} is still ${role}`;
    }
    const { clusters, loadBalancers } = tenant().status?.used ?? {};
    yield* differ("the Tenant's use", [`${clusters} ${loadBalancers}`], [`1 ${serviceBalancers().length}`]);
  }

  return {
    prepare,
    actions: [
      ...[changeTenant, askForTokens, askForTokens, spoilBinding, deleteTenant],
      () => sim.scene().served && sim.expose(random.pick(["web", "mail", "chat"])),
    ],
    unfinished,
    // A request that expires is deleted, which is a write.
    beforeRest() {
      for (const { metadata } of api.list(AccessRequests)) api.delete(AccessRequests, metadata);
    },
    cleanUp: deleteTenant,
  };
};
