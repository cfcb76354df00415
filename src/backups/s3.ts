import { Readable } from "node:stream";
import type { Dispatcher } from "undici";
import { Failure, messageOf } from "../errors.js";
import { blockReader, type ReadBlock } from "./blocks.js";
import { Refusal, resultIn, type S3Settings, type Send, s3Access, s3Client } from "./s3-client.js";
import {
  type BackupStore,
  byKey,
  consuming,
  keySegments,
  Locked,
  NoSuchFile,
  prefixSegments,
  type StoredFile,
} from "./store.js";

/** One part is in memory at a time. S3 takes 10,000 parts, so a file may have 78 GiB. */
const partBytes = 8 * 2 ** 20;

/** A bucket. A request fails when the store is silent for `silenceMs`. */
export function s3Store(settings: S3Settings, secret: Record<string, string>, silenceMs = 60_000): BackupStore {
  const send = s3Client(settings, s3Access(settings, secret), silenceMs);
  const at = async <T>(verb: string, key: string, work: (path: string[]) => Promise<T>): Promise<T> =>
    work(verb === "list" ? prefixSegments(key) : keySegments(key)).catch((error) => {
      const Kind = isMissing(error) ? NoSuchFile : verb === "remove" && isKept(error) ? Locked : Failure;
      const what = `cannot ${verb} ${key || "the files"} in the bucket ${settings.bucket}`;
      throw new Kind(`${what}: ${messageOf(error)}${wayOut(error, settings)}`);
    });

  return {
    put: (key, data) => consuming(data, () => at("write", key, (path) => upload(send, path, data))),
    get: (key, range) =>
      at("read", key, (path) => send<Readable>({ method: "GET", path, range }, ({ body }) => body).catch(pastTheEnd)),
    list: (prefix) => at("list", prefix, () => listFiles(send, prefix)),
    folders: (prefix) => at("list", prefix, () => listFolders(send, prefix)),
    remove: (key) =>
      at("remove", key, async (path) => {
        await send({ method: "DELETE", path }, discard).catch((error) => {
          if (!(error instanceof Refusal && error.status === 404)) throw error;
        });
      }),
  };
}

/** A missing bucket, or a proxy's own 404, says nothing of the file. */
function isMissing(error: unknown): boolean {
  return error instanceof Refusal && error.code === "NoSuchKey";
}

function pastTheEnd(error: unknown): Readable {
  if (error instanceof Refusal && error.status === 416) return Readable.from([]);
  throw error;
}

/** Wrong credentials have codes of their own. */
function isKept(error: unknown): boolean {
  if (!(error instanceof Refusal) || error.status >= 500) return false;
  return error.code === "AccessDenied" || /object.?lock|WORM|retention|immutab/i.test(error.message);
}

/** A command that has no manager takes the credentials from its environment, and names no Secret. */
function wayOut({ status, code = "" }: { status?: number; code?: string }, { secret }: S3Settings): string {
  const credentials = secret ? `the Secret ${secret}` : "the AWS_ variables";
  if (/^(Expired|Invalid)Token$/.test(code)) return `\nPut new credentials in ${credentials}.`;
  if (/SELF_SIGNED|^UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code))
    return `\nGive the store's authority ${secret ? `as ca.crt in ${credentials}` : "in the file AWS_CA_BUNDLE"}.`;
  if (status === 301 || status === 307) return "\nCheck the endpoint, the region and the addressing.";
  return status === 403 ? `\nCheck ${credentials}, the region and the clock.` : "";
}

function discard({ body }: Dispatcher.ResponseData): Promise<void> {
  return body.dump();
}

interface Page {
  Contents?: { Key: string; Size: string; LastModified: string }[];
  CommonPrefixes?: { Prefix: string }[];
  IsTruncated?: string;
  NextContinuationToken?: string;
}

async function* pages(send: Send, query: Record<string, string>): AsyncIterable<Page> {
  for (let next = {}; ; ) {
    const call = { method: "GET" as const, path: [], query: { "list-type": "2", ...query, ...next } };
    const page = await send(call, (response) => resultIn<Page>("ListBucketResult", response));
    yield page;
    if (page.IsTruncated !== "true") return;
    if (!page.NextContinuationToken) throw new Error("the store cut its list short, and did not say where it goes on");
    next = { "continuation-token": page.NextContinuationToken };
  }
}

async function listFiles(send: Send, prefix: string): Promise<StoredFile[]> {
  const files: StoredFile[] = [];
  for await (const { Contents = [] } of pages(send, { prefix }))
    for (const { Key: key, Size, LastModified } of Contents)
      if (!key.endsWith("/")) files.push({ key, bytes: Number(Size), modifiedAt: Date.parse(LastModified) });
  return files.sort(byKey);
}

async function listFolders(send: Send, prefix: string): Promise<string[]> {
  const names = new Set<string>();
  for await (const { CommonPrefixes = [] } of pages(send, { prefix, delimiter: "/" }))
    for (const { Prefix } of CommonPrefixes) names.add(Prefix.slice(prefix.length, -1));
  return [...names].sort();
}

async function upload(send: Send, path: string[], data: Readable): Promise<number> {
  const read = blockReader(data);
  const first = await read(partBytes);
  if (first.length < partBytes) {
    await send({ method: "PUT", path, body: first }, discard);
    return first.length;
  }
  const { UploadId: uploadId } = await send({ method: "POST", path, query: { uploads: "" } }, (response) =>
    resultIn<{ UploadId: string }>("InitiateMultipartUploadResult", response),
  );
  const withinUpload: Send = (call, then) => send({ ...call, query: { ...call.query, uploadId } }, then);
  try {
    return await uploadParts(withinUpload, path, first, read);
  } catch (error) {
    // Parts of an upload that is left open take up room, unseen.
    await withinUpload({ method: "DELETE", path }, discard).catch(() => {});
    throw error;
  }
}

async function uploadParts(send: Send, path: string[], first: Buffer, read: ReadBlock): Promise<number> {
  const parts: string[] = [];
  let bytes = 0;
  for (let body = first; body.length > 0; body = await read(partBytes)) {
    const partNumber = String(parts.length + 1);
    const etag = await send({ method: "PUT", path, query: { partNumber }, body }, async (response) => {
      await discard(response);
      return response.headers.etag;
    });
    parts.push(`<Part><PartNumber>${partNumber}</PartNumber><ETag>${etag}</ETag></Part>`);
    bytes += body.length;
  }
  const body = Buffer.from(`<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`);
  await send({ method: "POST", path, body }, (response) => resultIn("CompleteMultipartUploadResult", response));
  return bytes;
}
