// Signed requests to one bucket, by whatever way the company's network offers.
import { createHash } from "node:crypto";
import { isIP } from "node:net";
import { AwsV4Signer } from "aws4fetch";
import { XMLParser } from "fast-xml-parser";
import { type Dispatcher, request } from "undici";
import type { BackupStoreSettings } from "../api/provider.js";
import { Failure } from "../errors.js";
import { getOrInsert } from "../group-by.js";
import { outboundDispatcher } from "../outbound/dispatcher.js";
import { systemAuthorities } from "../outbound/trust.js";
import { pause } from "../time.js";
import type { ByteRange } from "./store.js";

export type S3Settings = NonNullable<BackupStoreSettings["s3"]>;

/** The values of a store's Secret. */
export interface S3Access {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  ca?: string;
  proxy?: string;
}

export interface S3Call {
  method: "GET" | "PUT" | "POST" | "DELETE";
  /** The parts of a key, or none for the bucket itself. */
  path: string[];
  query?: Record<string, string>;
  body?: Buffer;
  range?: ByteRange;
}

/** Tries a call again while its failure may pass. What `read` throws counts as the call's failure. */
export type Send = <T>(call: S3Call, read: (response: Dispatcher.ResponseData) => T | Promise<T>) => Promise<T>;

const tries = 3;

const lists = ["Contents", "CommonPrefixes"];
const parser = new XMLParser({ parseTagValue: false, trimValues: false, isArray: (name) => lists.includes(name) });

export class Refusal extends Error {
  readonly code?: string;

  constructor(
    readonly status: number,
    reply: string,
  ) {
    // A proxy's page of HTML is no XML.
    const { Code, Message } = reply.includes("</Error>") ? parser.parse(reply).Error : ({} as Record<string, string>);
    super([`the store answered ${status}`, Code, Message].filter(Boolean).join(": "));
    this.code = Code;
  }

  get mayPass(): boolean {
    return this.status >= 500 || [200, 408, 429].includes(this.status) || this.code === "RequestTimeout";
  }
}

/** S3 may send its status before it has done the work, so a failure can come with 200. */
export async function resultIn<T>(name: string, { body }: Dispatcher.ResponseData): Promise<T> {
  const reply = await body.text();
  if (!reply.includes(`</${name}>`)) throw new Refusal(200, reply);
  return parser.parse(reply)[name];
}

export function s3Access({ secret: name }: S3Settings, secret: Record<string, string>): S3Access {
  // A Secret made from a file often ends in a newline.
  const value = (key: string): string | undefined => secret[key]?.trim() || undefined;
  const [accessKeyId, secretAccessKey, ca, proxy] = ["accessKeyId", "secretAccessKey", "ca.crt", "proxy"].map(value);
  if (!accessKeyId || !secretAccessKey) {
    throw new Failure(`the Secret ${name} needs the keys accessKeyId and secretAccessKey. Add them.`);
  }
  if (ca && !ca.includes("-----BEGIN CERTIFICATE-----")) {
    throw new Failure(`ca.crt in the Secret ${name} is not a certificate in PEM. Replace it.`);
  }
  // The message leaves the URL out, since it may hold a password.
  if (proxy && !(/^https?:\/\//.test(proxy) && URL.canParse(proxy))) {
    throw new Failure(`proxy in the Secret ${name} must be like http://proxy.example.com:3128. Replace it.`);
  }
  return { accessKeyId, secretAccessKey, sessionToken: value("sessionToken"), ca, proxy };
}

/** It ends in a slash. */
export function bucketUrl({ endpoint, bucket, addressing }: S3Settings): URL {
  const url = new URL(endpoint.replace(/\/*$/, "/"));
  if (addressing !== "virtual-host") return new URL(`${encodeURIComponent(bucket)}/`, url);
  if (isIP(url.hostname.replace(/^\[|\]$/g, ""))) {
    throw new Failure(`virtual-host addressing needs a host name, and the endpoint ${endpoint} has none. Use path.`);
  }
  url.hostname = `${bucket}.${url.hostname}`;
  return url;
}

/** A store is opened for each transfer, so that it has the newest credentials. Its connections outlast it. */
const dispatchers = new Map<string, Dispatcher>();

function dispatcherFor({ ca, proxy }: S3Access): Dispatcher {
  return getOrInsert(dispatchers, JSON.stringify([ca, proxy]), () =>
    outboundDispatcher({ ca: ca && [...systemAuthorities(), ca], proxy: proxy ? new URL(proxy) : undefined }),
  );
}

/** A request fails when the store is silent for `silenceMs`. */
export function s3Client(settings: S3Settings, access: S3Access, silenceMs: number): Send {
  const { accessKeyId, secretAccessKey, sessionToken } = access;
  const signing = { accessKeyId, secretAccessKey, sessionToken, region: settings.region, service: "s3" };
  const bucket = bucketUrl(settings);
  const transport = { dispatcher: dispatcherFor(access), headersTimeout: silenceMs, bodyTimeout: silenceMs };

  const sendOnce = async ({ method, path, query, body, range }: S3Call): Promise<Dispatcher.ResponseData> => {
    const url = new URL(bucket.href + path.map(encodeURIComponent).join("/"));
    url.search = new URLSearchParams(query).toString().replaceAll("+", "%20");
    const digest = (name: string): Buffer =>
      createHash(name)
        .update(body ?? "")
        .digest();
    const headers = {
      "x-amz-content-sha256": digest("sha256").toString("hex"),
      // A bucket with object lock refuses an upload without it.
      ...(method === "PUT" && { "content-md5": digest("md5").toString("base64") }),
      ...(range && { range: `bytes=${range.start}-${range.end ?? ""}` }),
    };
    const signed = await new AwsV4Signer({ ...signing, method, url: url.href, headers }).sign();
    const response = await request(url, { method, headers: Object.fromEntries(signed.headers), body, ...transport });
    if (response.statusCode >= 300) throw new Refusal(response.statusCode, await response.body.text());
    return response;
  };

  return async (call, read) => {
    for (let attempt = 1; ; attempt++) {
      try {
        return await read(await sendOnce(call));
      } catch (error) {
        if ((error instanceof Refusal && !error.mayPass) || attempt === tries) throw error;
        await pause(250 * 2 ** attempt);
      }
    }
  };
}
