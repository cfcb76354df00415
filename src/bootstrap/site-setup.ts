// What each site setting does to a machine. The schema keeps quotes, spaces and line breaks out of the values.
import type { Role } from "../api/names.js";
import { service } from "./boot.js";
import type { Setup } from "./cloud-config.js";
import type { Site } from "./site.js";

/** `clusterAddresses` are reached without the proxy. etcd machines pull nothing, so they are given no password. */
export function siteSetups(site: Site, role: Role, clusterAddresses: string[]): Setup[] {
  const { mtu, ntpServers = [], ssh, proxy, authorities, logins } = site;
  const isNode = role !== "etcd";
  const proxied = role === "control-plane" ? ["containerd", "kube-apiserver"] : ["containerd"];
  return [
    mtu ? linkMtu(mtu) : {},
    ntpServers.length > 0 ? timeServers(ntpServers) : {},
    ssh ? sshServer(ssh) : {},
    authorities.length > 0 ? trust(authorities) : {},
    isNode && proxy ? throughProxy(proxied, proxy.url, [...clusterAddresses, ...proxy.except]) : {},
    isNode && Object.keys(logins).length > 0 ? registryLogins(logins) : {},
  ];
}

const lines = (...all: string[]) => `${all.join("\n")}\n`;

/** cloud-init writes files when the network is up already, and the clock's service too. So both must read theirs again. */
function linkMtu(mtu: number): Setup {
  const settings = lines("[Link]", `MTUBytes=${mtu}`, "[DHCPv4]", "UseMTU=no");
  return {
    publicFiles: { "/etc/systemd/network/10-eth0.network.d/site.conf": settings },
    commands: [["networkctl", "reload"]],
  };
}

function timeServers(servers: string[]): Setup {
  return {
    publicFiles: { "/etc/systemd/timesyncd.conf.d/site.conf": lines("[Time]", `NTP=${servers.join(" ")}`) },
    commands: [["systemctl", "try-restart", "systemd-timesyncd.service"]],
  };
}

/** Every program on a machine reads this one bundle, and nothing there ever builds it again. */
function trust(authorities: string[]): Setup {
  return { additions: [{ path: "/etc/ssl/certs/ca-certificates.crt", content: authorities.join(""), isPublic: true }] };
}

/** In a file of root's, since anyone on the machine may ask systemd for a unit's own `Environment=`. */
function throughProxy(services: string[], url: string, direct: string[]): Setup {
  const environment = "/etc/sendan/proxy.env";
  const except = [...new Set(["localhost", "127.0.0.0/8", ".svc", ".cluster.local", ...direct])].join(",");
  const dropIn = lines("[Service]", `EnvironmentFile=${environment}`);
  return {
    files: { [environment]: lines(`HTTP_PROXY="${url}"`, `HTTPS_PROXY="${url}"`, `NO_PROXY="${except}"`) },
    publicFiles: Object.fromEntries(
      services.map((name) => [`/etc/systemd/system/${name}.service.d/proxy.conf`, dropIn]),
    ),
  };
}

/** kubelet's own file of logins would not do: it goes by an image's name, so it never opens the Provider's registry. */
function registryLogins(logins: Site["logins"]): Setup {
  const tables = Object.entries(logins).map(([host, login]) =>
    lines("", `[plugins."io.containerd.grpc.v1.cri".registry.configs."${host}".auth]`, `auth = "${login}"`),
  );
  return { additions: [{ path: "/etc/containerd/config.toml", content: tables.join(""), isPublic: false }] };
}

/** sshd reads no file but these, so no key that a cloud or a package puts elsewhere opens the machine. */
function sshServer({ keys, from }: NonNullable<Site["ssh"]>): Setup {
  const [config, authorized, hostKey] = ["/etc/sendan/sshd_config", "/etc/sendan/ssh_keys", "/etc/ssh/host_key"];
  const withoutComments = keys.map((key) => key.split(/\s/, 2).join(" "));
  return {
    files: {
      [authorized]: lines(...withoutComments),
      [config]: lines(
        `HostKey ${hostKey}`,
        `AuthorizedKeysFile ${authorized}`,
        `AllowUsers ${from.map((range) => `root@${range}`).join(" ")}`,
        "AuthenticationMethods publickey",
        "PermitRootLogin prohibit-password",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
        // Whoever has root on this machine could use a forwarded agent to enter all the others.
        "AllowAgentForwarding no",
        "Subsystem sftp internal-sftp",
      ),
      ...service("ssh-host-key", {
        description: "Make this machine's SSH host key",
        unless: hostKey,
        once: true,
        logToConsole: true,
        run: ["ssh-keygen", "-t", "ed25519", "-N", "", "-f", hostKey],
      }),
      ...service("sshd", {
        description: "SSH for administrators",
        after: ["ssh-host-key.service"],
        first: [["mkdir", "--parents", "/run/sshd"]],
        run: ["/usr/sbin/sshd", "-D", "-f", config],
      }),
    },
  };
}
