// backturn: checkpoints every turn. `backturn install` wrote this, and `backturn uninstall` removes it.
import { spawn } from "node:child_process";
import { readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const HOOK = ["HOOK_COMMAND"];
const BACKTURN = "PROGRAM";
const DESCRIPTION = "ABOUT";
const READERS = new Set(["READERS"]);

const MODES = new Map([
  ["Restore code and conversation", "--both"],
  ["Restore conversation", "--conversation"],
  ["Restore code", "--code"],
  ["Summarize from here", "--summarize"],
  ["Summarize up to here", "--summarize-before"],
]);
/** What the hook calls each reason for which pi moves to another session. */
const LINKS = new Map([
  ["new", "clear"],
  ["fork", "fork"],
]);
const MAX_PLAN_LINES = 24;

/**
 * @typedef {import("@earendil-works/pi-coding-agent").ExtensionContext} Context
 * @typedef {import("@earendil-works/pi-coding-agent").ExtensionCommandContext} CommandContext
 * @typedef {import("@earendil-works/pi-coding-agent").SessionEntry} Entry
 * @typedef {{ systemMessage?: string, reason?: string, hookSpecificOutput?: { additionalContext?: string } }} Reply
 * @typedef {{ turn: number, time: string, prompt: string }} Turn
 * @typedef {{ ok: boolean, output: string, errors: string }} Outcome
 */

/**
 * Never fails, since that would fail the prompt or the tool.
 * @param {Context} ctx @param {string[]} command @param {string} input @param {number} [timeout]
 * @returns {Promise<Outcome>}
 */
const run = (ctx, [program, ...words], input, timeout) =>
  new Promise((done) => {
    const outcome = { ok: false, output: "", errors: "" };
    const env = { ...process.env, BACKTURN_PI_ADDRESS: ctx.model?.baseUrl };
    // The session's folder may be gone, so it is not the program's.
    const child = spawn(program, words, { env, timeout });
    child.on("error", () => done(outcome)).on("close", (status) => done({ ...outcome, ok: status === 0 }));
    child.stdout.setEncoding("utf8").on("data", (text) => (outcome.output += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (outcome.errors += text));
    child.stdin.on("error", () => {}).end(input);
  }).catch(() => ({ ok: false, output: "", errors: "" }));

/** @param {string} text @returns {any} */
const parse = (text) => {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
};

/** @param {Context} ctx @param {string} event @param {Record<string, unknown>} fields @returns {Promise<Reply>} */
const tell = async (ctx, event, fields) => {
  const session = { session_id: ctx.sessionManager.getSessionId(), transcript_path: ctx.sessionManager.getSessionFile() };
  const payload = JSON.stringify({ hook_event_name: event, cwd: ctx.cwd, ...session, ...fields });
  /** @type {Reply} */
  const reply = parse((await run(ctx, HOOK, payload, 130_000)).output);
  if (reply.systemMessage) ctx.ui.notify(reply.systemMessage, "warning");
  return reply;
};

/** @param {Context} ctx @param {string[]} words */
const backturn = (ctx, words) =>
  run(ctx, [BACKTURN, "-C", ctx.cwd, "--session", ctx.sessionManager.getSessionId(), ...words], "");

/** @param {Context} ctx @returns {Promise<Turn[]>} */
const turnsOf = async (ctx) => parse((await backturn(ctx, ["--json", "log"])).output).turns ?? [];

/** The file that pi's tools take a path for. @param {unknown} path */
const expand = (path) => (typeof path === "string" ? path.replace(/^@/, "").replace(/^~(?=\/|$)/, homedir) : undefined);

/**
 * Shows the plan of a command, and carries it out if the user agrees. Returns what it printed then.
 * @param {Context} ctx @param {string} question @param {string[]} words
 */
const propose = async (ctx, question, words) => {
  let outcome = await backturn(ctx, [...words, "--dry-run"]);
  if (outcome.ok) {
    const lines = outcome.output.trim().split("\n");
    if (lines.length > MAX_PLAN_LINES) lines.splice(MAX_PLAN_LINES, Infinity, "…");
    if (!(await ctx.ui.confirm(question, lines.join("\n")))) return undefined;
    outcome = await backturn(ctx, [...words, "--yes"]);
  }
  const text = (outcome.output + outcome.errors).trim();
  ctx.ui.notify(text || "backturn did not answer. `backturn doctor` tells why.", outcome.ok ? "info" : "error");
  return outcome.ok ? text : undefined;
};

/**
 * pi's own rewind has left `entries` behind, and restores no files. Returns what was done about them.
 * @param {Context} ctx @param {Entry[]} entries
 */
const offerFiles = async (ctx, entries) => {
  const first = entries.find((entry) => entry.type === "message" && entry.message.role === "user");
  if (!ctx.hasUI || !first) return;
  // A turn is recorded after the entry before its prompt, and before the prompt's own.
  const parent = first.parentId && ctx.sessionManager.getEntry(first.parentId);
  const earlier = parent && parent.type === "message" && parent.message.role !== "system" ? Date.parse(parent.timestamp) : 0;
  const turns = await turnsOf(ctx);
  const turn =
    turns.findLast(({ time }) => earlier <= Date.parse(time) && Date.parse(time) <= Date.parse(first.timestamp)) ??
    turns.find(({ time }) => Date.parse(time) > Date.parse(first.timestamp));
  if (!turn) return;
  const words = ["rewind", String(turn.turn), "--code"];
  const plan = parse((await backturn(ctx, ["--json", ...words, "--dry-run"])).output);
  const hasWork = plan.files?.length || plan.outside?.length || plan.conflicts?.length || plan.lost?.length;
  return hasWork ? propose(ctx, "Restore the files too?", words) : undefined;
};

/** @param {CommandContext} ctx @param {string} session @param {string} [prompt] */
const switchTo = async (ctx, session, prompt) => {
  const folder = ctx.sessionManager.getSessionDir();
  const file = readdirSync(folder).find((name) => name.endsWith(`_${session}.jsonl`));
  if (!file) return ctx.ui.notify(`backturn: session ${session} is not in ${folder}`, "error");
  await ctx.switchSession(join(folder, file), { withSession: async (next) => next.ui.setEditorText(prompt ?? "") });
};

/**
 * Goes on in the session that a command's `output` names, if it names one.
 * @param {CommandContext} ctx @param {string | undefined} output @param {string} [prompt]
 */
const follow = async (ctx, output, prompt) => {
  const session = /^ {2}pi --session (\S+)$/m.exec(output ?? "")?.[1];
  const hasPrompt = output?.includes("\nYour prompt was:");
  if (session && session !== ctx.sessionManager.getSessionId()) await switchTo(ctx, session, hasPrompt ? prompt : "");
};

/** @param {CommandContext} ctx */
const openMenu = async (ctx) => {
  const turns = (await turnsOf(ctx)).reverse();
  const rows = turns.map(({ turn, prompt }) => `${turn}  ${prompt.replace(/[\s\p{C}]+/gu, " ").slice(0, 100)}`);
  if (!rows.length) return ctx.ui.notify("backturn has no turn of this session yet.", "info");
  const turn = turns[rows.indexOf((await ctx.ui.select("Go back to before which prompt?", rows)) ?? "")];
  const mode = turn && MODES.get((await ctx.ui.select("What goes back?", [...MODES.keys()])) ?? "");
  if (mode) await follow(ctx, await propose(ctx, "Go ahead?", ["rewind", String(turn.turn), mode]), turn.prompt);
};

/** @param {string} typed @param {CommandContext} ctx */
const answerCommand = async (typed, ctx) => {
  const [command, argument] = typed.trim().split(/\s+/);
  if (ctx.hasUI && (!command || (command === "rewind" && !argument))) return openMenu(ctx);
  // `backturn start` types this after a rewind.
  if (command === "resume" && argument) return switchTo(ctx, argument);
  const turns = command === "rewind" ? await turnsOf(ctx) : [];
  const { reason } = await tell(ctx, "UserPromptSubmit", { prompt: `/backturn ${typed}` });
  ctx.ui.notify(reason ?? "backturn's hook did not answer. `backturn doctor` tells why.", "info");
  await follow(ctx, reason, turns.find(({ turn }) => String(turn) === argument)?.prompt);
};

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function backturnExtension(pi) {
  if (process.env.BACKTURN_HOOKS === "off") return;

  /** What each tool call that has begun tells its hooks. @type {Map<string, Record<string, unknown>>} */
  const calls = new Map();
  /** The prompt as it was typed, before pi expands it. @type {string | undefined} */
  let typed;
  /** @type {{ text?: string, failed?: boolean }} */
  let lastReply = {};

  pi.registerCommand("backturn", { description: DESCRIPTION, handler: answerCommand });
  pi.registerMcpServer("backturn", { command: BACKTURN, args: ["mcp"] });

  pi.on("session_start", async ({ reason }, ctx) => {
    if (reason !== "reload") await tell(ctx, "SessionStart", { source: LINKS.get(reason) });
  });
  pi.on("session_shutdown", async ({ reason }, ctx) => {
    if (reason !== "reload") await tell(ctx, "SessionEnd", { reason: LINKS.get(reason) });
  });
  pi.on("input", ({ text }, ctx) => {
    if (ctx.isIdle()) typed = text;
  });
  pi.on("before_agent_start", async (event, ctx) => {
    const expanded = event.messageType === "user" ? event.prompt : "";
    const prompt = expanded && typed?.startsWith("/") ? typed : expanded;
    typed = undefined;
    lastReply = {};
    // The prompt is not stored yet, so it will be the first entry that is no older than this.
    const reply = await tell(ctx, "UserPromptSubmit", { prompt, prompt_id: new Date().toISOString() });
    const content = reply.hookSpecificOutput?.additionalContext;
    return content ? { message: { customType: "backturn", content, display: false } } : undefined;
  });
  pi.on("tool_call", async ({ toolName, toolCallId, input }, ctx) => {
    if (READERS.has(toolName)) return;
    const { path, command } = /** @type {Record<string, unknown>} */ (input ?? {});
    const fields = { tool_name: toolName, tool_use_id: toolCallId, tool_input: { path: expand(path), command } };
    calls.set(toolCallId, fields);
    await tell(ctx, "PreToolUse", fields);
  });
  // Unlike `tool_result`, this also comes for a call that another extension has blocked.
  pi.on("tool_execution_end", async ({ toolCallId }, ctx) => {
    const fields = calls.get(toolCallId);
    calls.delete(toolCallId);
    if (fields) await tell(ctx, "PostToolUse", fields);
  });
  pi.on("message_end", ({ message }) => {
    if (message.role !== "assistant") return;
    const text = message.content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
    lastReply = { text, failed: message.stopReason === "error" };
  });
  // Retries and a compaction may follow `agent_end`.
  pi.on("agent_settled", async ({ aborted }, ctx) => {
    await tell(ctx, aborted || lastReply.failed ? "StopFailure" : "Stop", { last_assistant_message: lastReply.text });
  });

  pi.on("session_tree", async ({ oldLeafId, newLeafId, summaryEntry }, ctx) => {
    const left = oldLeafId ? ctx.sessionManager.getBranch(oldLeafId) : [];
    const target = summaryEntry ? summaryEntry.parentId : newLeafId;
    const position = left.findIndex(({ id }) => id === target);
    // The files can follow a move back along the branch, but not one to another branch.
    if (position < 0 && target !== null) return;
    const outcome = await offerFiles(ctx, left.slice(position + 1));
    // pi draws its screen anew once this returns, and that removes the notice.
    if (outcome) setTimeout(() => ctx.ui.notify(outcome, "info"), 100);
  });
  pi.on("session_before_fork", async ({ entryId, position }, ctx) => {
    const branch = ctx.sessionManager.getBranch();
    const cut = branch.findIndex(({ id }) => id === entryId);
    if (position === "before" && cut >= 0) await offerFiles(ctx, branch.slice(cut));
  });
}
