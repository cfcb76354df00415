// A call is `POST /v1/GROUP/METHOD` with its arguments as a JSON array.
import type { Appliance, Cloud, CloudErrorKind } from "../drivers.js";

export type Reply = { result?: unknown; error?: { kind: CloudErrorKind; message: string } };

export type Call = (name: string, args: unknown[]) => Promise<unknown>;

/** The methods of a group that may be called remotely. The type ensures that none is left out. */
export type MethodList<Group> = Record<keyof Group, true>;

export type MethodLists<Groups> = { [Name in keyof Groups]: MethodList<Groups[Name]> };

/** `describe` is in a group of its own. */
export type CloudGroups = Omit<Cloud, "describe"> & { cloud: Pick<Cloud, "describe"> };

export const applianceMethods: MethodLists<Appliance> = {
  compute: { listPorts: true, createPort: true, deletePort: true },
  loadBalancers: { list: true, create: true, configure: true, setMembers: true, delete: true },
};

export const cloudMethods: MethodLists<CloudGroups> = {
  cloud: { describe: true },
  compute: {
    ...applianceMethods.compute,
    setPortGroups: true,
    listServers: true,
    createServer: true,
    stopServer: true,
    startServer: true,
    deleteServer: true,
  },
  securityGroups: { list: true, create: true, setRules: true, delete: true },
  loadBalancers: applianceMethods.loadBalancers,
  dns: { list: true, create: true, delete: true },
};

export const maxRequestBytes = 1024 * 1024;

/** A call whose body is a stream of data has its arguments in this header, in base64. */
export const argumentsHeader = "sendan-arguments";
