// backturn: checkpoints every turn. `backturn install` wrote this, and `backturn uninstall` removes it.
import { spawn, spawnSync } from "node:child_process";

const [HOOK, ...ARGUMENTS] = ["HOOK_COMMAND"];
const SERVER = ["PROGRAM", "mcp"];
const COMMAND = { description: "ABOUT", template: "/backturn $ARGUMENTS" };
const READERS = new Set(["READERS"]);

/**
 * @typedef {object} Session What is known of one session.
 * @property {string} [parent] For a subagent, the session that started it.
 * @property {string} [source] How it began, if that was in this process.
 * @property {boolean} [announced] Its start has been reported.
 * @property {string} [turn] The message that began the turn under way.
 * @property {string} [reply] The last text of that turn.
 * @property {boolean} [failed] That turn met an error, or was stopped.
 * @property {boolean} [ranCommands] A slash command has run shell commands to make the next prompt.
 *
 * @typedef {object} Call A tool call that has begun.
 * @property {Record<string, unknown>} fields What its hooks are told.
 * @property {string} [request] The request for approval that it waits on.
 * @property {number} [approved] When that was answered.
 *
 * @typedef {{ systemMessage?: string, reason?: string, hookSpecificOutput?: { additionalContext?: string } }} Reply
 */

/** @type {import("@opencode-ai/plugin").Plugin} */
export const Backturn = async ({ client, directory }) => {
  if (process.env.BACKTURN_HOOKS === "off") return {};

  /** @type {Map<string, Session>} */
  const sessions = new Map();
  /** @type {Map<string, Call>} */
  const calls = new Map();
  /** @type {string | undefined} */
  let latest;
  /** @type {Record<string, { template?: string }>} */
  let commands = {};

  /** @param {string} id */
  const session = (id) => {
    const known = sessions.get(id) ?? {};
    sessions.set(id, known);
    return known;
  };

  /** @param {string} id @returns {string} */
  const rootOf = (id) => {
    const { parent } = session(id);
    return parent ? rootOf(parent) : id;
  };

  /** @param {string} event @param {string} id @param {Record<string, unknown>} fields */
  const payload = (event, id, fields) => {
    const root = rootOf(id);
    const who = { session_id: root, agent_id: root === id ? undefined : id };
    const where = { cwd: directory, prompt_id: session(root).turn };
    return JSON.stringify({ hook_event_name: event, ...who, ...where, ...fields });
  };

  /** @param {string} output @returns {Reply} */
  const heed = (output) => {
    try {
      /** @type {Reply} */
      const reply = JSON.parse(output);
      const message = reply.systemMessage;
      if (message) client.tui.showToast({ body: { message, variant: "warning" } }).catch(() => {});
      return reply;
    } catch {
      return {};
    }
  };

  /**
   * Never fails, since that would fail the prompt or the tool.
   * @param {string} event @param {string} id @param {Record<string, unknown>} fields
   * @returns {Promise<Reply>}
   */
  const tell = (event, id, fields) =>
    new Promise((done) => {
      let output = "";
      const hook = spawn(HOOK, ARGUMENTS, { stdio: ["pipe", "pipe", "ignore"], timeout: 130_000 });
      hook.on("error", () => done({})).on("close", () => done(heed(output)));
      hook.stdout.setEncoding("utf8").on("data", (text) => (output += text));
      hook.stdin.on("error", () => {}).end(payload(event, id, fields));
    }).catch(() => ({}));

  /**
   * opencode does not wait for the handlers of events, and may exit in the middle of one.
   * @param {string} event @param {string} id @param {Record<string, unknown>} fields
   */
  const tellNow = (event, id, fields) => {
    const input = payload(event, id, fields);
    heed(spawnSync(HOOK, ARGUMENTS, { input, encoding: "utf8", timeout: 30_000 }).stdout);
  };

  /** @param {string} callID */
  const endOf = (callID) => {
    const call = calls.get(callID);
    calls.delete(callID);
    return call && { ...call.fields, duration_ms: call.approved && Date.now() - call.approved };
  };

  /** @param {string} id */
  const becomeIdle = (id) => {
    const known = session(id);
    if (known.parent) tellNow("SubagentStop", id, {});
    else if (known.turn) tellNow(known.failed ? "StopFailure" : "Stop", id, { last_assistant_message: known.reply });
    known.turn = undefined;
  };

  /** @param {string} type @param {any} about */
  const notice = (type, about) => {
    if (type === "session.created") {
      const source = /\(fork #\d+\)$/.test(about.info.title) ? "fork" : "clear";
      Object.assign(session(about.info.id), { parent: about.info.parentID, source });
    } else if (type === "session.error" && about.sessionID) {
      session(about.sessionID).failed = true;
    } else if (type === "session.idle") {
      becomeIdle(about.sessionID);
    } else if (type === "message.part.updated" && about.part.type === "text" && about.part.time) {
      session(about.part.sessionID).reply = about.part.text;
    } else if (type === "message.part.updated" && about.part.state?.status === "error") {
      // A tool that fails, or is not approved, has no other end.
      const fields = endOf(about.part.callID);
      if (fields) tellNow("PostToolUse", about.part.sessionID, fields);
    } else if (type === "permission.asked") {
      const call = calls.get(about.tool?.callID);
      if (call) call.request = about.id;
      if (call) tellNow("PermissionRequest", about.sessionID, call.fields);
    } else if (type === "permission.replied") {
      for (const call of calls.values()) if (call.request === about.requestID) call.approved = Date.now();
    }
  };

  return {
    config: async (config) => {
      config.mcp = { backturn: { type: "local", command: SERVER }, ...config.mcp };
      commands = config.command = { backturn: COMMAND, ...config.command };
    },
    "command.execute.before": async ({ command, sessionID, arguments: words }) => {
      const next = command === "backturn" && /^resume (ses\w+)$/.exec(words.trim())?.[1];
      if (next) {
        // `backturn start` types this after a rewind. Only an error keeps the model from being called.
        const event = { type: "tui.session.select", properties: { sessionID: next } };
        await client.tui.publish({ body: /** @type {any} */ (event) });
        const toast = { message: "backturn has moved you to this session.", variant: /** @type {const} */ ("info") };
        setTimeout(() => client.tui.showToast({ body: toast }).catch(() => {}), 300);
        throw new Error(toast.message);
      }
      if (commands[command]?.template?.includes("!`")) session(sessionID).ranCommands = true;
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (!sessions.has(sessionID) || !(session(sessionID).source || session(sessionID).announced)) {
        const found = await client.session.get({ path: { id: sessionID } }).catch(() => undefined);
        session(sessionID).parent = found?.data?.parentID;
      }
      const known = session(sessionID);
      if (known.parent) return;
      if (!known.announced) {
        // A session that begins while another is at work does not follow from it.
        const parent_id = latest && !session(latest).turn ? latest : undefined;
        await tell("SessionStart", sessionID, { source: parent_id && known.source, parent_id });
      }
      latest = sessionID;
      Object.assign(known, { announced: true, turn: message.id, reply: undefined, failed: false });
      const prompt = parts.flatMap((part) => (part.type === "text" && !part.synthetic ? [part.text] : []));
      const fields = { prompt: prompt.join("\n"), ran_commands: known.ranCommands };
      known.ranCommands = undefined;
      const reply = await tell("UserPromptSubmit", sessionID, fields);
      if (reply.reason) {
        // The hook has answered `/backturn`, and only an error keeps the model from being called.
        known.turn = undefined;
        const toast = { message: reply.reason, variant: /** @type {const} */ ("info"), duration: 20_000 };
        setTimeout(() => client.tui.showToast({ body: toast }).catch(() => {}), 300);
        throw new Error(reply.reason);
      }
      const text = reply.hookSpecificOutput?.additionalContext;
      // Parts are sorted by their ids, which start with the time.
      const id = `prt_${message.id.slice(4, 15)}f${message.id.slice(16)}`;
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (READERS.has(tool)) return;
      const tool_input = { filePath: args?.filePath, patchText: args?.patchText, command: args?.command };
      const fields = { tool_name: tool, tool_use_id: callID, tool_input };
      calls.set(callID, { fields });
      await tell("PreToolUse", sessionID, fields);
    },
    "tool.execute.after": async ({ sessionID, callID }) => {
      const fields = endOf(callID);
      if (fields) await tell("PostToolUse", sessionID, fields);
    },
    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.BACKTURN_SESSION = rootOf(sessionID);
    },
    event: async ({ event }) => {
      try {
        notice(event.type, event.properties);
      } catch {
        // An event of a shape that this does not know is no reason to disturb opencode.
      }
    },
    dispose: async () => {
      for (const [id, known] of sessions) if (known.announced) tellNow("SessionEnd", id, {});
    },
  };
};
