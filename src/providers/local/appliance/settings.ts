import { z } from "zod";
import { InputError } from "../../../errors.js";

const range = z.cidrv4("must be an IPv4 range, such as 192.0.2.64/26");

const schema = z.object({
  folder: z.string().min(1),
  /** The URL of its API. */
  url: z.string().regex(/^https:\/\/[A-Za-z0-9.-]+:\d{1,5}$/, "must be like https://lb.example.com:7443"),
  /** The network link that carries load balancers' addresses. */
  link: z.string().regex(/^[\w.-]{1,15}$/, "must be the name of a network link, such as eth0"),
  /** The range that those are taken from. Nothing else may use it. */
  addresses: range.regex(/\/(1[6-9]|2\d|30)$/, "must be from /16 to /30"),
  /** The ranges that members may be in. */
  members: z.array(range).min(1),
});
export type ApplianceSettings = z.input<typeof schema>;

export function checkSettings(settings: ApplianceSettings): void {
  const [issue] = schema.safeParse(settings).error?.issues ?? [];
  if (issue) throw new InputError(`--${String(issue.path[0])} ${issue.message}`);
}
