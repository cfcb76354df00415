import type { Readable } from "node:stream";
import { type Dispatcher, request } from "undici";
import { messageOf } from "../../errors.js";
import { parseJson } from "../../json.js";
import { outboundDispatcher } from "../../outbound/dispatcher.js";
import { CloudError } from "../drivers.js";
import { Throttle } from "./pacing.js";
import { type Service, serviceNames, toCloudError } from "./refusals.js";

export interface TransportOptions {
  callsPerSecond: number;
  /** Authorities to trust in place of the public ones, as PEM. */
  ca?: string;
  verify: boolean;
  /** The deadline of each call. */
  timeoutMs?: number;
}

export interface Call {
  service: Service;
  method: "GET" | "POST" | "PUT" | "DELETE";
  url: string;
  token?: string;
  json?: object;
  /** Bytes to send, for as long as that takes. */
  upload?: { size: number; open(): Readable };
  secrets?: string[];
  /** Of Nova, for a call that needs a later one than the others. */
  microversion?: string;
}

export interface Answer {
  status: number;
  headers: Dispatcher.ResponseData["headers"];
  body: string;
}

/** The oldest microversion with both tags at creation and a server group's `policy`. It came with Rocky. */
const novaVersion = "2.64";

/** One Provider's connections, and the limit on its calls. It follows no redirect, so a token goes nowhere else. */
export class Transport {
  readonly #dispatcher: Dispatcher;
  readonly #throttle: Throttle;
  readonly #timeoutMs: number;

  constructor({ callsPerSecond, ca, verify, timeoutMs = 30_000 }: TransportOptions) {
    this.#dispatcher = outboundDispatcher({ connections: 16, ca, verify });
    this.#throttle = new Throttle(callsPerSecond);
    this.#timeoutMs = timeoutMs;
  }

  async send({ service, method, url, token, json, upload, microversion = novaVersion }: Call): Promise<Answer> {
    await this.#throttle.turn();
    try {
      const { statusCode, headers, body } = await request(url, {
        dispatcher: this.#dispatcher,
        method,
        headers: {
          accept: "application/json",
          "user-agent": "sendan",
          "x-auth-token": token,
          ...(service === "compute" && { "openstack-api-version": `compute ${microversion}` }),
          ...(json && { "content-type": "application/json" }),
          ...(upload && { "content-type": "application/octet-stream", "content-length": String(upload.size) }),
        },
        body: upload?.open() ?? (json && JSON.stringify(json)),
        signal: upload ? undefined : AbortSignal.timeout(this.#timeoutMs),
      });
      if (statusCode === 429) this.#throttle.holdFor(1000 * Math.min(Number(headers["retry-after"]) || 5, 300));
      return { status: statusCode, headers, body: await body.text() };
    } catch (error) {
      const cause = messageOf(error);
      const wayOut = /certificate/i.test(cause) ? ". Give its authority as cacert in clouds.yaml, with the file." : "";
      throw new CloudError(
        "unavailable",
        `${serviceNames[service]} at ${new URL(url).origin} did not answer: ${cause}${wayOut}`,
      );
    }
  }
}

/** What a successful answer holds. Anything else is thrown. */
export function parseAnswer<T>({ service, method, url, secrets }: Call, { status, body }: Answer): T {
  const call = `${method} ${new URL(url).pathname}`;
  if (status >= 300) throw toCloudError({ service, call, status, body, secrets });
  const parsed = parseJson(body || "{}");
  if (parsed !== undefined) return parsed as T;
  throw new CloudError("unavailable", `${serviceNames[service]} answered ${call} with no JSON. Check its URL.`);
}
