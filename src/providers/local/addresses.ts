import type { Network } from "../drivers.js";

export const domain = "sendan.test";
export const mtu = 1500;
export const registryPort = 5000;

/** The addresses of a cloud that has the range 10.N.0.0/16. */
export interface AddressPlan {
  range: string;
  front: string;
  back: string;
  /** The cloud's own address on the front network. It serves DNS and the registry. */
  services: string;
  host: string;
  /** The machines' router. */
  router: string;
  /** The egress link, cut from the end of the front network, and the resolver on it. */
  egress: string;
  egressDns: string;
}

export function addressPlan(octet: number): AddressPlan {
  const net = `10.${octet}`;
  return {
    range: `${net}.0.0/16`,
    front: `${net}.0.0/17`,
    back: `${net}.128.0/17`,
    services: `${net}.0.1`,
    host: `${net}.0.2`,
    router: `${net}.128.1`,
    egress: `${net}.127.0/24`,
    egressDns: `${net}.127.3`,
  };
}

export const firstOctet = 77;
export const lastOctet = 95;

/** The addresses that ports may have, in order. */
export function portAddresses(octet: number, network: Network): string[] {
  const [first, count] = network === "front" ? [0, 127] : [128, 128];
  const block = (third: number) => Array.from({ length: 254 }, (_, index) => `10.${octet}.${third}.${index + 1}`);
  return Array.from({ length: count }, (_, index) => block(first + index))
    .flat()
    .slice(4);
}

/** Hands addresses out in rotation. One that was just released, which clients may still call, is reused last. */
export function nextAddress(pool: string[], taken: Set<string>, previous: string | undefined): string | undefined {
  const start = previous ? pool.indexOf(previous) + 1 : 0;
  const isFree = (address: string) => !taken.has(address);
  return pool.slice(start).find(isFree) ?? pool.find(isFree);
}
