import type { Progress } from "../../../src/host/steps.js";
import { unpackedFolder } from "./install.js";
import { seedCatalog, seedResources } from "./seed.js";
import { databases, endpoints, files, hastyKeystone, host, hostName, password, region, state } from "./settings.js";
import { type System, variables } from "./system.js";

const config = (name: string) => `--config-file=/etc/${name}/${name}.conf`;
const words = (text: string) => text.split(" ");

/** What makes each service's database. Services are independent of each other, and the commands of one are not. */
const migrations = {
  keystone: [
    words("keystone-manage db_sync"),
    words("keystone-manage fernet_setup --keystone-user=root --keystone-group=root"),
    [
      ...["keystone-manage", "bootstrap", `--bootstrap-password=${password}`, `--bootstrap-region-id=${region}`],
      ...["public", "internal", "admin"].map((face) => `--bootstrap-${face}-url=${endpoints.identity}`),
    ],
  ],
  glance: [words("glance-manage db_sync")],
  placement: [words("placement-manage db sync")],
  nova: ["api_db sync", "cell_v2 map_cell0", "cell_v2 create_cell", "db sync"].map((it) => words(`nova-manage ${it}`)),
  neutron: [["neutron-db-manage", config("neutron"), "upgrade", "heads"]],
  octavia: [
    ["octavia-db-manage", config("octavia"), "upgrade", "head"],
    [
      ...words(`openssl req -x509 -newkey rsa:2048 -subj /CN=octavia -passout pass:${password}`),
      ...["-keyout", `${state}/octavia.key`, "-out", `${state}/octavia.crt`],
    ],
  ],
  designate: [
    words("designate-manage database sync"),
    ["sqlite3", `${state}/pdns.sqlite`, ".read /usr/share/pdns-backend-sqlite3/schema/schema.sqlite3.sql"],
  ],
};

/** Neutron binds a port only on a host that has a live agent. No agent runs here, so a row stands in for one. */
const agentRow = `insert into neutron.agents set id = uuid(), host = '${hostName}', admin_state_up = true, topic = 'N/A',
  agent_type = 'Open vSwitch agent', \`binary\` = 'neutron-openvswitch-agent', configurations = '{"tunnel_types":["vxlan"]}',
  created_at = utc_timestamp(), started_at = utc_timestamp(), heartbeat_timestamp = utc_timestamp()`;

/** A message sent before its queue has a consumer is lost, so an API that answers does not yet mean a service that works. */
const queues = ["octavia_provisioning_v2", "worker", "central", "conductor", "scheduler", `compute.${hostName}`];

/** Starts Keystone, Glance, Placement, Nova, Neutron, Octavia and Designate from empty databases. */
export async function startServices(system: System, progress: Progress): Promise<void> {
  const { run, serve, until } = system;
  const sql = (statement: string) => run("mariadb", "--skip-column-names", `--execute=${statement}`);
  const answers = (url: string) => until(url, async () => (await fetch(url)).arrayBuffer());
  const serveWsgi = (name: string, url: string, program: string, ...more: string[]) =>
    serve(
      name,
      ...words("uwsgi --plugin=python3 --threads=8 --buffer-size=65535"),
      ...[`--http-socket=${new URL(url).host}`, `--wsgi-file=/usr/bin/${program}`, "--add-header=Connection: close"],
      ...more,
    );

  await system.write({ ...files, ...pasteFiles() });
  await run(...words("install --directory --owner=mysql /run/mysqld"));
  serve("mariadb", ...words("mariadbd --user=mysql --skip-name-resolve --max-connections=500"));
  serve("rabbitmq", ...asRabbit("rabbitmq-server"));
  await until("MariaDB", () => sql("select 1"));
  await sql(databases.map((name) => `create database ${name} character set utf8;`).join(""));
  await sql(`grant all on *.* to lab@'${host}' identified by '${password}'`);

  progress("Making the databases");
  await Promise.all(
    Object.values(migrations).map(async (commands) => {
      for (const argv of commands) await run(...argv);
    }),
  );
  await sql(agentRow);

  progress("Starting the services");
  serveWsgi("keystone", endpoints.identity, "keystone-wsgi-public");
  await answers(endpoints.identity);
  await seedCatalog();
  serveWsgi("placement", endpoints.placement, "placement-api");
  await answers(endpoints.placement);
  await until("RabbitMQ", () => run(...asRabbit("rabbitmqctl", "list_queues")));
  for (const program of ["neutron-server", "octavia-api", "octavia-health-manager"]) {
    serve(program, program, config(program.replace(/-.*/, "")));
  }
  serve("octavia-worker", "octavia-worker", config("octavia"), "--config-file=/etc/octavia/worker.conf");
  const designate = ["api", "central", "mdns"].map((part) => `designate-${part}`);
  const nova = ["api", "conductor", "scheduler", "compute"].map((part) => `nova-${part}`);
  for (const program of ["glance-api", "pdns_server", ...designate, ...nova]) serve(program, program);
  serveWsgi("hasty", hastyKeystone.url, "keystone-wsgi-public", "--env=OS_KEYSTONE_CONFIG_DIR=/etc/hasty-keystone");
  await Promise.all([...Object.values(endpoints), hastyKeystone.url].map(answers));

  await until("Designate's pool", () => run(...words("designate-manage pool update")).then(() => true));
  serve("designate-worker", "designate-worker");
  await seedResources();
  await until("the compute node", () => sql("select id from placement.inventories"));
  await run(...words("nova-manage cell_v2 discover_hosts"));
  await until("every queue to have a consumer", async () => {
    const consumed = (await run(...asRabbit("rabbitmqctl", "list_consumers", "queue_name"))).split("\n");
    return queues.every((queue) => consumed.includes(queue));
  });
}

function pasteFiles() {
  const link = (service: string, name = "api-paste.ini") =>
    [`/etc/${service}/${name}`, { linkTo: `${unpackedFolder}/usr/share/${service}-common/${name}` }] as const;
  return Object.fromEntries([link("glance", "glance-api-paste.ini"), link("nova"), link("neutron"), link("designate")]);
}

function asRabbit(program: string, ...args: string[]): string[] {
  const settings = variables({
    HOME: "/var/lib/rabbitmq",
    RABBITMQ_NODENAME: "rabbit@localhost",
    // Erlang's schedulers otherwise spin while they are idle.
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
  });
  const user = words("setpriv --reuid=rabbitmq --regid=rabbitmq --init-groups");
  return [...user, "env", ...settings, `/usr/lib/rabbitmq/bin/${program}`, ...args];
}
