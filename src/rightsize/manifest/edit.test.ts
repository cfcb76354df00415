import { applyPatch, createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { deployment, using } from "../../../test/support/rightsize.js";
import { advise, formatDiff } from "../index.js";
import { applyChanges, editFile } from "./edit.js";
import { describeSkipped, parseManifest } from "./file.js";

const settings = { strategy: "median" };
const head = "kind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n";

function editsOf(text, usage = [using(150)]) {
  const file = parseManifest("web.yaml", text);
  const { changes } = advise({ usage, objects: [...file.objects.keys()] }, settings);
  const inFile = changes.map(({ object, path, value }) => ({
    path: [...file.objects.get(object).path, ...path],
    value,
  }));
  return changes.length > 0 ? [editFile(file, inFile)] : [];
}
const edited = (text, usage) => editsOf(text, usage)[0].after;

/** `«old→new»` marks the only bytes that may differ. */
function expectEdit(marked, usage) {
  const side = (which) => marked.replace(/«(.*?)→(.*?)»/gs, which);
  expect(edited(side("$1"), usage)).toBe(side("$2"));
}

const lines = "\n    resources:\n      requests:\n        memory: 150Mi";
const containers = {
  "a plain value": "  - name: app\n    resources:\n      requests:\n        memory:   «1Gi→150Mi»  # why\n",
  "a quoted value": "  - name: app\n    resources: {requests: {memory: '«1Gi→150Mi»'}}\n",
  "a number": "  - name: app\n    resources: {requests: {memory: «1e9→150Mi»}}\n",
  "an empty value": "  - name: app\n    resources:\n      requests:\n        memory:«→ 150Mi» # later\n",
  "no resources": `  - name: app # main«→${lines}»\n\n  # next\n  - name: other\n`,
  "no line break at the end": `  - name: app«→${lines}»`,
  "a script last": `  - name: app\n    args:\n    - |\n      run # it«→${lines}»\n  - name: other\n`,
  "a script that keeps its blank lines": `  - name: app\n    x: |+\n      run\n«→${lines}»\n`,
  "a script at the very end":
    "  - name: app\n    «→resources:\n      requests:\n        memory: 150Mi\n    »x: |\n      run",
  "empty braces":
    "  - name: app\n    resources:« {}→» # none«→\n      requests:\n        memory: 150Mi»\n    tty: on\n",
  "empty braces on a line of their own":
    "  - name: app\n    resources:\n      «{}→requests:\n        memory: 150Mi»\n      # none\n",
  "a bare key": "  - name: app\n    resources: # none«→\n      requests:\n        memory: 150Mi»\n    tty: true\n",
  null: "  - name: app\n    resources:« null→\n      requests:\n        memory: 150Mi»\n",
  "only a limit":
    "  - name: app\n    resources:\n      limits:\n        cpu: 1«→\n      requests:\n        memory: 150Mi»\n",
  "flow style": "  - { name: app«→, resources: {requests: {memory: 150Mi}}» }\n",
  "a key given twice": "  - name: app\n    resources: {requests: {memory: 1Gi, memory: «2Gi→150Mi»}}\n",
};

describe.each(Object.entries(containers))("changes only what it must, given %s", (_, marked) => {
  test("with LF", () => expectEdit(head + marked));
  test("with CRLF and a byte order mark", () => expectEdit(`\uFEFF${head}${marked}`.replaceAll("\n", "\r\n")));
});

describe("changing one of two containers that share a block leaves the other as it was", () => {
  const block = "\n      requests:\n        memory: ";
  test.each(
    Object.entries({
      "the one with the anchor": `  - name: app\n    resources: &r${block}«1Gi→150Mi»\n  - name: b\n    resources:« *r→${block}1Gi»\n`,
      "the one with the alias": `  - name: b\n    resources: &r${block}1Gi\n  - name: app\n    resources:« *r→${block}150Mi»\n`,
      "a limit that is an alias of the request":
        "  - name: app\n    resources: {requests: {memory: &m «1Gi→150Mi»}, limits: {memory: «*m→1Gi»}}\n",
      "the one that merges": `  - &c\n    name: b\n    resources:${block}1Gi\n  - <<: *c\n    name: app«→${lines}»\n`,
      "the one that is merged": `  - &c\n    name: app\n    resources:${block}«1Gi→150Mi»\n  - <<: *c\n    name: b«→\n    resources:${block}1Gi»\n`,
      "one that is merged and gains a key": `  - &c\n    name: app«→${lines}»\n  - <<: «*c→{name: app}»\n    name: b\n`,
    }),
  )("%s", (_, marked) => expectEdit(head + marked));

  test("and the alias stays when both change alike", () => {
    const marked = `  - name: app\n    resources: &r${block}«1Gi→150Mi»\n  - name: b\n    resources: *r\n`;
    expectEdit(head + marked, [using(150), using(150, { container: "b" })]);
  });

  test("and what is written out keeps the meaning that it has for kubectl", () => {
    const shared = "- &c {name: app, mode: 0644, tty: yes, word: 'no', day: 2024-01-02}";
    const text = `kind: Pod\nmetadata: {name: web}\nshared:\n${shared}\nspec:\n  containers:\n  - *c\n`;
    const [container] = parse(edited(text), { version: "1.1" }).spec.containers;
    expect(container).toMatchObject({ mode: 420, tty: true, word: "no", day: "2024-01-02" });
  });
});

test.each([
  ["StatefulSet", "{template: {spec: POD}}"],
  ["CronJob", "{jobTemplate: {spec: {template: {spec: POD}}}}"],
  ["Rollout", "{template: {spec: POD}}"],
])("edits the native sidecar of a %s in a List among other documents", (kind, spec) => {
  const pod =
    "{containers: [{name: a}], initContainers: [{name: app, restartPolicy: Always, resources: «{}→{requests: {memory: 150Mi}}»}]}";
  const item = `{kind: ${kind}, metadata: {name: web}, spec: ${spec.replace("POD", pod)}}`;
  expectEdit(`# top\n---\n---\nkind: Service\nmetadata: {name: web}\n...\n---\nkind: List\nitems:\n- ${item}\n`);
});

const starts = ["{}", "null", "requests: {}", "requests: {cpu: 1}", "requests: {memory: 1Gi}", "limits: {memory: 2Gi}"];

test.each([0, 2, 4, "\t"])("leaves JSON as it would have been printed with an indent of %j", (indent) => {
  for (const resources of starts) {
    const objects = [deployment(resources)];
    const usage = [using(150, { cpu: 250 })];
    const [wanted] = applyChanges(objects, advise({ usage, objects }, settings).changes);
    const after = edited(JSON.stringify(objects[0], null, indent), usage);
    expect(after.replace(indent ? /^$/ : / /g, "")).toBe(JSON.stringify(wanted, null, indent));
  }
});

test("whatever the style and the sharing, an edit changes the advised values alone, and a second changes nothing", () => {
  const style = fc.record({
    indent: fc.integer({ min: 2, max: 4 }),
    indentSeq: fc.boolean(),
    collectionStyle: fc.constantFrom("any", "flow"),
    defaultStringType: fc.constantFrom("PLAIN", "QUOTE_DOUBLE", "QUOTE_SINGLE"),
    defaultKeyType: fc.constantFrom("PLAIN", "QUOTE_DOUBLE"),
  });
  const container = fc.record({
    start: fc.nat(starts.length - 1),
    use: fc.constantFrom(0, 150, 300),
    last: fc.constantFrom(undefined, "two\nlines\n", [], { a: [{ b: null }] }, "# no comment"),
  });
  const property = fc.property(
    style,
    fc.array(container, { minLength: 1, maxLength: 4 }),
    fc.boolean(),
    (options, plans, crlf) => {
      // A block that is used twice is printed as an anchor and an alias.
      const blocks = starts.map((start) => parse(start));
      const others = plans.map(({ start, last }, n) => ({
        name: `c${n}`,
        resources: blocks[start] ?? undefined,
        last,
      }));
      const text = `# top\n${stringify(deployment("{}", { others }), options)}# end\n`.replaceAll(
        "\n",
        crlf ? "\r\n" : "\n",
      );
      const usage = [using(150), ...plans.map(({ use }, n) => using(use, { container: `c${n}` }))];
      const wanted = JSON.parse(JSON.stringify(parse(text)));
      for (const [n, use] of [150, ...plans.map(({ use }) => use)].entries()) {
        const each = wanted.spec.template.spec.containers[n];
        if (use) each.resources = { ...each.resources, requests: { ...each.resources?.requests, memory: `${use}Mi` } };
      }
      const edits = editsOf(text, usage);
      const { after } = edits[0];
      expect(parse(after)).toEqual(wanted);
      expect(after).toMatch(/^# top.*# end\r?\n$/s);
      expect(after).not.toMatch(crlf ? /[^\r]\n/ : /\r/);
      expect(applyPatch(text, formatDiff(edits))).toBe(after);
      expect(editsOf(after, usage)).toEqual([]);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each([
  "kind: Pod\nmetadata:\n  name: {{ .Release.Name }}\n",
  'kind: Pod\nmetadata:\n  name: "{{ .Release.Name }}"\n',
  "{{- if .Values.on }}\nkind: Pod\n{{- end }}\n",
  `${head}  - name: app\n    resources:\n      {{- toYaml .Values.resources | nindent 6 }}\n`,
])("knows %j for a Helm template", (text) => {
  expect(parseManifest("a.yaml", text).skipped[0].reason).toContain("is a Helm template");
});

test("does not take braces in a string for a template", () => {
  expectEdit(`${head}  - name: app\n    args: ["{{ .Name }}"]«→${lines}»\n`);
});

const multiplying = `---\na: &a [${"[],".repeat(30)}]\nb: &b [${"*a,".repeat(30)}]\nc: [${"*b,".repeat(30)}]\n`;

test.each([
  ["deep nesting", "[".repeat(4_000_000), "a.yaml, line 1: nested more than 128 levels deep"],
  ["deep braces, which are no template", "{".repeat(4_000_000), "nested more than 128 levels deep"],
  ["too many tokens", "#\n".repeat(500_001), "more than 1000000 YAML tokens"],
  ["an alias that holds itself", "a: &a [*a]", "cannot expand its aliases"],
  ["aliases of a long text", `a: &a ${"x".repeat(100_000)}\nb: [${"*a,".repeat(200)}]`, "cannot expand its aliases"],
  ["aliases that multiply a little in each of many documents", multiplying.repeat(100), "cannot expand its aliases"],
])("refuses %s", (_, text, cause) => {
  expect(() => parseManifest("a.yaml", text)).toThrow(cause);
});

test.each([
  ["a mistake", "a: 1\nb: c: d\n", "a.yaml, line 2: not valid YAML"],
  ["an alias with no anchor", "a: 1\n---\nb: *c\n", "a.yaml, line 2: not valid YAML"],
  ["a flood of stray brackets", `a: 1\r\n---\r\n${"]".repeat(4_000_000)}`, "a.yaml, line 3: not valid YAML"],
])("skips %s, with its line", (_, text, cause) => {
  expect(parseManifest("a.yaml", text).skipped.map(describeSkipped)).toEqual([expect.stringContaining(cause)]);
});

test("edits an object beside a document with a mistake", () => {
  expectEdit(`a: b: c\n---\n${head}  - name: app«→${lines}»\n`);
});

describe.each([
  ["a longer list", "a:\n- x # one«→\n- z»\nb: 1\n", [0, "a", 1], "z"],
  ["a longer list in brackets", "a: [x«→, {z: 1}»]\n", [0, "a", 1, "z"], 1],
  ["a list that was empty", "a:« []→\n  - z»\n", [0, "a", 0], "z"],
  ["a file of comments", "# none\n«→a:\n  b: 1\n»", [0, "a", "b"], 1],
  ["a file with only a marker", "---\n«→a: 1\n»", [0, "a"], 1],
  ["YAML in a block", "a: |\n  # top\n\n  b: «1→2» # why\n  c: 3\n\nd: 4\n", [0, "a", 0, "b"], 2],
  ["YAML in a block that grows", "a: |-\n    b: 1«→\n    c: 2»\n", [0, "a", 0, "c"], 2],
  ["YAML in quotes", `a: «'{"b": 1}'→'{"b": 2}'»\n`, [0, "a", 0, "b"], 2],
  ["a quoted number", 'a: "«70→85»"\n', [0, "a"], "85"],
])("sets a value in %s", (_, marked, path, value) => {
  test.each(["\n", "\r\n"])("with %j", (newline) => {
    const [before, after] = ["$1", "$2"].map((side) =>
      marked.replace(/«(.*?)→(.*?)»/gs, side).replaceAll("\n", newline),
    );
    const edit = editFile(parseManifest("a.yaml", before), [{ path, value }]);
    expect(edit.after).toBe(after);
    expect(applyPatch(before, formatDiff([edit]))).toBe(after);
  });
});

test("prints the diff that comparing the whole files would", () => {
  const entry = fc.record({ filler: fc.nat(8), change: fc.constantFrom("none", "set", "add") });
  const property = fc.property(fc.array(entry, { minLength: 1 }), (entries) => {
    const text = entries.map(({ filler }, n) => `k${n}:\n  v: ${n}\n${`# ${n}\n`.repeat(filler)}`).join("");
    const assignments = entries.flatMap(({ change }, n) =>
      change === "none" ? [] : { path: [0, `k${n}`, change === "set" ? "v" : "w"], value: `x${n}` },
    );
    const edit = editFile(parseManifest("a", text), assignments);
    const options = { context: 3, headerOptions: FILE_HEADERS_ONLY };
    expect(formatDiff([edit])).toBe(createTwoFilesPatch("a", "a", text, edit.after, undefined, undefined, options));
  });
  fc.assert(property, { seed: 1 });
});
