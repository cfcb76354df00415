import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { type BackupStore, openStore } from "../../../backups/index.js";
import { InputError, messageOf } from "../../../errors.js";

export interface StoreOptions {
  endpoint?: string;
  virtualHost?: boolean;
}

/** Opens a directory, or `s3://BUCKET` with the variables that S3's own tools read. It needs no manager. */
export function storeAt(location: string, { endpoint, virtualHost }: StoreOptions): BackupStore {
  if (!location.includes("://")) {
    if (!existsSync(location)) throw new InputError(`there is no directory ${location}. For S3, write s3://BUCKET.`);
    return openStore({ directory: resolve(location) });
  }
  const bucket = /^s3:\/\/([\w.-]+)\/?$/i.exec(location)?.[1];
  if (!bucket) throw new InputError("a store is a directory, or s3://BUCKET with its server's URL in --endpoint.");
  if (!endpoint || !/^https?:\/\//.test(endpoint) || !URL.canParse(endpoint))
    throw new InputError(`give the URL of the server that has ${location}: --endpoint https://s3.example.com`);
  const { env } = process;
  if (!env.AWS_ACCESS_KEY_ID?.trim() || !env.AWS_SECRET_ACCESS_KEY?.trim())
    throw new InputError(`set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to credentials for ${location}.`);
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || "us-east-1";
  return openStore(
    { s3: { endpoint, bucket, region, addressing: virtualHost ? "virtual-host" : "path", secret: "" } },
    {
      accessKeyId: env.AWS_ACCESS_KEY_ID,
      secretAccessKey: env.AWS_SECRET_ACCESS_KEY,
      sessionToken: env.AWS_SESSION_TOKEN ?? "",
      "ca.crt": env.AWS_CA_BUNDLE ? readAuthorities(env.AWS_CA_BUNDLE) : "",
    },
  );
}

function readAuthorities(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    throw new InputError(`cannot read AWS_CA_BUNDLE: ${messageOf(error)}`);
  }
}
