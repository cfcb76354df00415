import { InputError } from "../../../errors.js";
import { pushArchive, pushContainerImages, type RegistryTarget } from "../../../images/registry.js";
import { buildManagerImage, type ManagerImage } from "../../../manager/deployed/image.js";
import { note } from "../../output.js";
import { step } from "../../progress.js";

export function buildManager(): Promise<ManagerImage> {
  return step("Building the manager's image", buildManagerImage);
}

export async function printManagerArchive(): Promise<void> {
  const { reference, archive } = await buildManager();
  note(`It is ${reference}, in:`);
  console.log(archive);
}

/** Puts the manager's and the add-ons' images where the nodes of a Provider with this `registry` look for them. */
export async function push(url: string): Promise<void> {
  const target = registryAt(url);
  const { archive, machineImages } = await buildManager();
  const pushed = await step(`Pushing to ${url}`, async () => {
    const references = await pushArchive(archive, target);
    for (const image of machineImages) references.push(...(await pushContainerImages(image, target)));
    return new Set(references);
  });
  console.log([...pushed].join("\n"));
}

export function registryAt(url: string): RegistryTarget {
  const { username, password, pathname } = URL.parse(url) ?? {};
  if (!/^https?:\/\//.test(url) || pathname !== "/" || username || password) {
    throw new InputError(
      "give the registry as https://HOST[:PORT], and a login as SENDAN_REGISTRY_LOGIN=USER:PASSWORD.",
    );
  }
  const login = process.env.SENDAN_REGISTRY_LOGIN;
  const headers = login ? { authorization: `Basic ${Buffer.from(login).toString("base64")}` } : undefined;
  return { url, prefix: "shared", headers };
}
