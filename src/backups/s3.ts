import { createHash } from "node:crypto";
import type { Readable } from "node:stream";
import { AwsV4Signer } from "aws4fetch";
import { type Dispatcher, request } from "undici";
import type { BackupStoreSettings } from "../api/provider.js";
import { Failure, messageOf } from "../errors.js";
import { pause } from "../time.js";
import { blockReader, type ReadBlock } from "./blocks.js";
import { type BackupStore, consuming, keySegments } from "./store.js";

type Settings = NonNullable<BackupStoreSettings["s3"]>;
type Send = (method: string, query?: Record<string, string>, body?: Buffer) => Promise<Dispatcher.ResponseData>;

/** One part is in memory at a time. S3 takes 10,000 parts, so a file may have 78 GiB. */
const partBytes = 8 * 2 ** 20;
const tries = 3;

class Refusal extends Error {
  constructor(
    readonly status: number,
    reply: string,
  ) {
    super(
      [`the store answered ${status}`, element(reply, "Code"), element(reply, "Message")].filter(Boolean).join(": "),
    );
  }
}

/** A bucket, addressed by path. A request fails when the store is silent for `silenceMs`. */
export function s3Store(settings: Settings, secret: Record<string, string>, silenceMs = 60_000): BackupStore {
  // A Secret made from a file often ends in a newline.
  const [accessKeyId, secretAccessKey] = [secret.accessKeyId?.trim(), secret.secretAccessKey?.trim()];
  if (!accessKeyId || !secretAccessKey) {
    throw new Failure(`the Secret ${settings.secret} needs the keys accessKeyId and secretAccessKey. Add them.`);
  }
  const signing = { accessKeyId, secretAccessKey, region: settings.region, service: "s3" };

  const at = async <T>(verb: string, key: string, work: (send: Send) => Promise<T>): Promise<T> => {
    const path = [settings.bucket, ...keySegments(key)].map(encodeURIComponent).join("/");
    const address = `${settings.endpoint.replace(/\/+$/, "")}/${path}`;
    const send: Send = async (method, query = {}, body) => {
      const url = new URL(address);
      url.search = new URLSearchParams(query).toString();
      const digest = createHash("sha256").update(body ?? "");
      const headers = { "x-amz-content-sha256": digest.digest("hex") };
      const signed = await new AwsV4Signer({ ...signing, method, url: url.href, headers }).sign();
      const deadlines = { headersTimeout: silenceMs, bodyTimeout: silenceMs };
      const response = await request(url, { method, headers: signed.headers, body, ...deadlines });
      if (response.statusCode >= 300) throw new Refusal(response.statusCode, await response.body.text());
      return response;
    };
    return work(retrying(send)).catch((error) => {
      const wayOut = error.status === 403 ? `\nCheck the Secret ${settings.secret}, the region and the clock.` : "";
      throw new Failure(`cannot ${verb} ${key} in the bucket ${settings.bucket}: ${messageOf(error)}${wayOut}`);
    });
  };

  return {
    put: (key, data) => consuming(data, () => at("write", key, (send) => upload(send, data))),
    get: (key) => at("read", key, async (send) => (await send("GET")).body),
    remove: (key) =>
      at("remove", key, async (send) => {
        try {
          await (await send("DELETE")).body.dump();
        } catch (error) {
          if (!(error instanceof Refusal && error.status === 404)) throw error;
        }
      }),
  };
}

function retrying(send: Send): Send {
  return async (...call) => {
    for (let attempt = 1; ; attempt++) {
      try {
        return await send(...call);
      } catch (error) {
        const isFinal = error instanceof Refusal && error.status < 500 && error.status !== 429;
        if (isFinal || attempt === tries) throw error;
        await pause(250 * 2 ** attempt);
      }
    }
  };
}

async function upload(send: Send, data: Readable): Promise<number> {
  const read = blockReader(data);
  const first = await read(partBytes);
  if (first.length < partBytes) {
    await (await send("PUT", {}, first)).body.dump();
    return first.length;
  }
  const uploadId = element(await (await send("POST", { uploads: "" })).body.text(), "UploadId");
  if (!uploadId) throw new Error("the store does not take uploads in parts");
  const withinUpload: Send = (method, query, body) => send(method, { ...query, uploadId }, body);
  try {
    return await uploadParts(withinUpload, first, read);
  } catch (error) {
    // Parts of an upload that is left open take up room, unseen.
    await withinUpload("DELETE")
      .then(({ body }) => body.dump())
      .catch(() => {});
    throw error;
  }
}

async function uploadParts(send: Send, first: Buffer, read: ReadBlock): Promise<number> {
  const parts: string[] = [];
  let bytes = 0;
  for (let part = first; part.length > 0; part = await read(partBytes)) {
    const partNumber = String(parts.length + 1);
    const { headers, body } = await send("PUT", { partNumber }, part);
    await body.dump();
    parts.push(`<Part><PartNumber>${partNumber}</PartNumber><ETag>${headers.etag}</ETag></Part>`);
    bytes += part.length;
  }
  const list = Buffer.from(`<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`);
  // S3 sends its status before it joins the parts, so a failure here comes with 200.
  const reply = await (await send("POST", {}, list)).body.text();
  if (!reply.includes("</CompleteMultipartUploadResult>")) throw new Refusal(200, reply);
  return bytes;
}

function element(xml: string, name: string): string | undefined {
  return new RegExp(`<${name}>([^<]{0,2000})</${name}>`).exec(xml)?.[1];
}
