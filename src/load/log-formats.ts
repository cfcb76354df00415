import { JsonLog, type LogFieldNames } from "./log-json.js";
import { type LogFields, textFields } from "./log-text.js";
import { type LogTime, parseLogTime } from "./log-time.js";

export interface LogEntry extends LogTime {
  method: string;
  /** As the client wrote it: a path, or a whole URL. */
  target: string;
  /** The site that it was for, where the log says so. It may have a port. */
  host?: string;
}

/** Reads the lines of one log. Each line may be in any format, as in a container's output or in joined files. */
export class LogParser {
  readonly json: JsonLog;
  #w3cFields?: string[];
  #w3cDate = "";
  /** In a busy log, line after line has the same time. */
  #lastTime: { text: string; parsed?: LogTime } = { text: "" };

  constructor(names?: LogFieldNames) {
    this.json = new JsonLog(names);
  }

  /** "comment" for a line that is not meant to be a request, and nothing for one that cannot be read. */
  parse(line: string): LogEntry | "comment" | undefined {
    if (line === "" || line.startsWith("#")) {
      const [name = "", ...values] = line.toLowerCase().split(/[\s:]+/);
      if (name === "#fields") this.#w3cFields = values;
      if (name === "#date") this.#w3cDate = values[0] ?? "";
      return "comment";
    }
    const json = /^(?:[^{"]{0,200}\s)?(\{.*\}),?$/s.exec(line)?.[1];
    return this.#entry(json ? this.json.fields(json) : (textFields(line) ?? this.#w3c(line)));
  }

  #entry({ time = "", method = "", target, query, host }: LogFields = {}): LogEntry | undefined {
    if (time !== this.#lastTime.text) this.#lastTime = { text: time, parsed: parseLogTime(time) };
    const when = this.#lastTime.parsed;
    if (!when || !target || !/^[A-Za-z][A-Za-z-]{0,19}$/.test(method)) return undefined;
    const suffix = query && query !== "-" && !target.includes("?") ? `?${query.replace(/^\?/, "")}` : "";
    return {
      time: when.time,
      coarse: when.coarse,
      method: method.toUpperCase(),
      target: target + suffix,
      host: host && host !== "-" ? host : undefined,
    };
  }

  #w3c(line: string): LogFields | undefined {
    const names = this.#w3cFields;
    if (!names) return undefined;
    const values = line.includes("\t") ? line.split("\t") : (line.match(/(?:"[^"]*")+|\S+/g) ?? []);
    const field = (name: string) => values[names.indexOf(name)]?.trim().replace(/^"|"$/g, "");
    return {
      time: `${field("date") ?? this.#w3cDate} ${field("time")}`,
      method: field("cs-method"),
      target: field("cs-uri-stem") ?? field("cs-uri"),
      query: field("cs-uri-query"),
      // In CloudFront's logs, cs(Host) is the distribution's own name.
      host: field("x-host-header") ?? field("cs-host") ?? field("cs(host)"),
    };
  }
}
