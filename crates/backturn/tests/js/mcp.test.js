// The MCP server, through the official SDK's client.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { atEnd, project } from "./project.js";

async function connect(t, setup) {
  const scratch = project(t, setup);
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: scratch.program, args: ["mcp"], cwd: scratch.cwd, env: scratch.env }));
  atEnd(t, () => client.close());
  const call = async (name, fields = {}, isError = false) => {
    const result = await client.callTool({ name, arguments: fields });
    assert.equal(Boolean(result.isError), isError, result.content[0].text);
    return result.content[0].text;
  };
  return { ...scratch, client, call, json: async (name, fields) => JSON.parse(await call(name, fields)) };
}

test("it looks, saves, labels, and goes back only by a plan's token", async (t) => {
  const { client, call, json, read, sh } = await connect(t, "echo one > a; backturn run -m 'shout it' -- sh -c 'echo ONE > a'");
  const { tools } = await client.listTools();
  assert.deepEqual(tools.filter((tool) => tool.annotations.destructiveHint).map((tool) => tool.name), ["go_back"]);
  assert.match(await call("diff"), /^-one\n\+ONE$/m);
  assert.equal(await call("read_file", { point: "0", path: "a" }), "one\n");
  assert.match(await call("blame", { path: "a" }), /^1 \(agent, s1\/1\) ONE/);
  await call("label", { point: "1", label: "loud" });
  await call("save_checkpoint", { label: "before refactor" });
  assert.deepEqual((await json("list_turns")).turns.map((turn) => turn.labels[0]), ["before refactor", "loud"]);

  const stale = await json("plan_go_back", { action: "restore", point: "0" });
  sh("printf '\\nmine\\n' >> a");
  assert.match(await call("go_back", { token: stale.token }, true), /has changed since/);
  assert.match(await call("go_back", { token: "guess" }, true), /no plan has that token/);
  const plan = await json("plan_go_back", { action: "restore", point: "0" });
  assert.equal(read("a"), "ONE\n\nmine\n");
  assert.equal((await json("go_back", { token: plan.token })).applied, true);
  assert.equal(read("a"), "one\n");
  await call("go_back", { token: plan.token }, true);
  await call("plan_go_back", { action: "explode" }, true);
  await assert.rejects(client.callTool({ name: "nothing", arguments: {} }));
});

test("no tool gives out an ignored file", async (t) => {
  const { call } = await connect(t, `mkdir build; echo SECRET > .env; echo SECRET > later.txt; echo SECRET > ../outside; ln -s .env link
    printf '.env\\nbuild\\n' > .gitignore; backturn turn begin; backturn turn step write build/key .env
    echo SECRET-2 > build/key; echo SECRET-2 >> .env; echo SECRET-2 >> later.txt; backturn turn end
    echo later.txt >> .gitignore; backturn save`);
  for (const path of [".env", "./build/../.env", "build/key", "later.txt", "../outside"]) {
    assert.doesNotMatch((await call("read_file", { point: "1", path }, true)) + (await call("blame", { path }, true)), /SECRET/);
  }
  const texts = [await call("diff", { point: "1" }), await call("diff", { point: "0", to: "now" }), await call("read_file", { point: "1", path: "link" })];
  assert.match(texts[0], /\.env changed/);
  assert.doesNotMatch(texts.join(), /SECRET/);
});

test("long answers come in pages that add up", async (t) => {
  const { call, json, read } = await connect(t, "seq 30000 > long; for n in $(seq 25); do backturn run -m turn-$n true; done");
  let text = "";
  for (let offset = 0; offset !== undefined; ) {
    const page = await call("read_file", { point: "0", path: "long", offset });
    assert.ok(page.length < 25_000);
    const more = /\n\[\d+ more bytes; call again with offset (\d+)\]$/.exec(page);
    text += page.slice(0, more?.index);
    offset = more ? Number(more[1]) : undefined;
  }
  assert.equal(text, read("long"));
  const first = await json("list_turns");
  const second = await json("list_turns", { offset: first.next_offset });
  assert.deepEqual([...first.turns, ...second.turns].map((turn) => turn.turn), Array.from({ length: 25 }, (_, at) => 25 - at));
  assert.equal(second.next_offset, null);
});

test("an agent is told the command for git, and cannot ask for it", async (t) => {
  const { call, json, sh } = await connect(t, `git init -q; git -c user.name=u -c user.email=u@localhost commit -qm one --allow-empty
    git branch spike; backturn run -- sh -c 'echo a > a; git branch -qD spike'`);
  assert.match(await call("plan_go_back", { action: "undo", git: true }, true), /only the user/);
  const plan = await json("plan_go_back", { action: "undo" });
  assert.equal(plan.git.command, "backturn undo --git");
  assert.match((await json("go_back", { token: plan.token })).verdict, /deleted branch spike/);
  assert.equal(sh("git branch --list spike"), "");
});

test("it searches changes, shows a plan's lines, and gives away no ignored file by either", async (t) => {
  const { json } = await connect(t, `echo .env > .gitignore; backturn run -m first -- sh -c 'echo needle > a.py'
    backturn run -m second -- sh -c 'echo needle > .env; echo more >> a.py'`);
  const prompts = async (query) => (await json("list_turns", query)).turns.map((turn) => turn.prompt);
  assert.deepEqual(await prompts({ changed_text: "needle" }), ["first"]);
  assert.deepEqual(await prompts({ path: "*.py", since: "1 hour ago" }), ["second", "first"]);
  const { hunks } = await json("plan_go_back", { action: "revert", point: "1..2", diff: true });
  assert.deepEqual(hunks.map((hunk) => hunk.path), ["a.py"]);
  assert.match(hunks[0].patch, /^-needle$/m);
});
