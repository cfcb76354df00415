/** A target as it should be: one for each attached volume. */
export interface Wanted {
  name: string;
  /** The volume's ID. */
  serial: string;
  file: string;
  bytes: number;
  initiator: string;
  /** New for each attachment. */
  user: string;
  secret: string;
}

/** A target as tgtd reports it. */
export interface Live {
  tid: number;
  name: string;
  online: boolean;
  /** Of its disk, in millions of bytes. */
  megabytes?: number;
  file?: string;
  users: string[];
  /** The names and addresses that may log in. */
  admitted: string[];
  sessions: { sid: string; cid: string }[];
}

export type Change =
  { do: "withdraw"; live: Live } | { do: "publish"; wanted: Wanted } | { do: "reopen"; live: Live; wanted: Wanted };

/** What makes one target as it should be. One that is half made, or was made for another attachment, is made again. */
export function changesFor(live: Live | undefined, wanted: Wanted | undefined): Change[] {
  if (!wanted) return live ? [{ do: "withdraw", live }] : [];
  if (!live) return [{ do: "publish", wanted }];
  if (live.megabytes === undefined || live.admitted.join() !== wanted.initiator || live.users.join() !== wanted.user) {
    return [...changesFor(live, undefined), ...changesFor(undefined, wanted)];
  }
  const hasGrown = live.megabytes < Math.round(wanted.bytes / 1e6);
  return hasGrown || !live.online || live.file !== wanted.file ? [{ do: "reopen", live, wanted }] : [];
}

/** Reads the output of `tgtadm --mode target --op show`. */
export function parseTargets(text: string): Live[] {
  return text.split(/^(?=Target \d)/m).flatMap((block) => {
    const [, tid, name] = /^Target (\d+): (\S+)/.exec(block) ?? [];
    if (!name) return [];
    const section = (title: string) =>
      new RegExp(`^ {4}${title} information:\\n((?: {8}.*\\n?)*)`, "m").exec(block)?.[1];
    const words = (title: string) => section(title)?.match(/\S+/g) ?? [];
    const megabytes = /LUN: 1\n(?:.*\n)*? +Size: (\d+) MB/.exec(block)?.[1];
    const sessions = (section("I_T nexus") ?? "").split("I_T nexus: ").slice(1);
    return {
      tid: Number(tid),
      name,
      online: section("System")?.includes("State: ready") ?? false,
      megabytes: megabytes === undefined ? undefined : Number(megabytes),
      file: /LUN: 1\n(?:.*\n)*? +Backing store path: (.+)/.exec(block)?.[1],
      users: words("Account"),
      admitted: words("ACL"),
      // A session whose connection has closed stays until its last command ends.
      sessions: sessions.map((session) => ({
        sid: String(Number.parseInt(session, 10)),
        cid: /^ +Connection: (\d+)$/m.exec(session)?.[1] ?? "0",
      })),
    };
  });
}
