// Everything from the server enters the page through `h`, as text nodes and never as markup.

/**
 * @typedef {{ path: string, old_path?: string, change: string, by: string, added: ?number, removed: ?number, mode?: string, old_mode?: string, outside?: boolean }} Change
 * @typedef {Change & { lines: string[], cut: boolean }} Patch
 * @typedef {{ path: string, message: string, reason?: string }} Remark
 * @typedef {{ title?: string, size: string, lost: Remark[], saved: { path: string }[], git: string[], regenerable: { path: string }[], changed_data: ?string, files: Patch[], count: number }} Patches
 * @typedef {object} Entry
 * @property {number} index
 * @property {string} kind
 * @property {string} session
 * @property {?number} turn
 * @property {boolean} left_conversation
 * @property {?string} id
 * @property {string} [prompt]
 * @property {string} [text]
 * @property {?string} reply
 * @property {string} time
 * @property {string} size
 * @property {string[]} labels
 * @property {string[]} git
 * @property {boolean} open
 * @property {boolean} taken_back
 * @property {boolean} partly_taken_back
 * @property {Remark[]} lost
 * @property {?string} failure
 * @property {{ step: number, tool: string, command: string | null }[]} steps
 * @property {Change[]} files
 * @typedef {{ session: string, agent: ?string, turns: number, live: boolean, short_id: string, title: string, parent: ?{ session: string, link: string, turns: number } }} Session
 * @typedef {{ workspace: string, revision: number, session?: string, sessions: Session[], entries: Entry[], lines?: { index: number, fold?: string }[], session_is_guess?: boolean }} Timeline
 * @typedef {{ action: string, point?: string, mode?: string, on_conflict?: string, unclear?: boolean, git?: boolean, diff?: boolean, session?: string, turns?: string[] }} Wish
 * @typedef {Node | string | null | undefined | false} Child
 */

const TABS = ["Changes", "Map", "Compare", "Blame"];
const KEYS = ["j, k: older and newer entry", "1 to 4: the views", "l: label this point", "v: revert this turn", "r: restore this point", "u: undo", "R: redo", "Tab, Enter and Esc work everywhere"];
const token = new URLSearchParams(location.search).get("token") ?? "";

const state = {
  /** @type {Timeline} */
  timeline: { workspace: "", revision: -1, sessions: [], entries: [] },
  /** @type {string | undefined} Until one is chosen, the page follows the newest. */
  session: undefined,
  /** @type {number | undefined} Likewise. */
  index: undefined,
  /** @type {number | undefined} */
  step: undefined,
  limit: 150,
  /** Every undo, redo, restore and rewind has a row of its own. */
  isExpanded: false,
  tab: "Changes",
  from: "0",
  to: "now",
  path: "",
  /** Counts drawings, so that a slow answer cannot replace a newer one. */
  drawing: 0,
};

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

/** Control characters and the marks that reorder text are spelled out. @param {Child[]} children */
function present(children) {
  const unprintable = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
  const spell = (/** @type {string} */ c) => `\\u{${c.charCodeAt(0).toString(16)}}`;
  return children.flatMap((child) => (child ? [typeof child === "string" ? child.replace(unprintable, spell) : child] : []));
}

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));
const faint = (/** @type {string} */ text) => h("p", { className: "faint" }, text);
const trouble = (/** @type {unknown} */ error) => h("p", { className: "bad" }, error instanceof Error ? error.message : String(error));

/** @param {string} text @param {() => unknown} act @param {boolean} [isCurrent] */
const button = (text, act, isCurrent) => h("button", { type: "button", onclick: act, ariaCurrent: isCurrent ? "true" : null }, text);

/** Replaces an element's content, and keeps the focus in its place. @param {string} id @param {Child[]} children */
function fill(id, ...children) {
  const parent = byId(id);
  const controls = () => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("button, input, summary")]);
  const focused = controls().findIndex((control) => control === document.activeElement);
  parent.replaceChildren(...present(children));
  controls()[focused]?.focus({ preventScroll: true });
}

/** @param {string} name @param {object} fields @returns {Promise<any>} */
async function ask(name, fields) {
  const body = JSON.stringify({ session: state.timeline.session, ...fields });
  const response = await fetch(`/api/${name}`, { method: "POST", headers: { "x-backturn-token": token }, body });
  if (!response.ok) throw new Error(await response.text());
  const answer = await response.json();
  for (const text of answer.notices ?? []) showNotice(text);
  return answer;
}

/** The server gives each notice once, so it stays until it is dismissed. @param {string} text */
function showNotice(text) {
  /** @type {HTMLElement} */
  const notice = h("p", { className: "bad" }, text, " ", button("Dismiss", () => notice.remove()));
  byId("notices").append(notice);
}

/** @param {Partial<typeof state>} changes */
function go(changes) {
  Object.assign(state, changes);
  return "session" in changes || "limit" in changes ? load() : draw();
}

async function load() {
  state.timeline = await ask("timeline", { session: state.session, limit: state.limit });
  await draw();
}

function selected() {
  const { entries } = state.timeline;
  return entries.find((entry) => entry.index === state.index) ?? entries.findLast((entry) => entry.kind === "turn") ?? entries.at(-1);
}

/** @param {Entry} entry */
const pointOf = (entry) => (entry.turn === null ? (entry.id ?? "now") : `${entry.session}/${entry.turn}${state.step ? `.${state.step}` : ""}`);

/** @param {Entry} entry */
function titleOf(entry) {
  if (entry.kind === "turn") return entry.prompt || "(no prompt)";
  if (entry.kind === "edits") return entry.git[0] ?? "Your edits";
  return entry.text || (entry.kind === "baseline" ? `Start of session ${entry.session.slice(0, 8)}` : entry.kind);
}

/** The newest first, each with those that came from it below it. @param {?string} parent @param {number} depth @returns {HTMLElement[]} */
function sessionRows(parent, depth) {
  const { sessions, session: current } = state.timeline;
  const parentOf = (/** @type {Session} */ own) => sessions.find((other) => other.session === own.parent?.session)?.session ?? null;
  return sessions.filter((own) => parentOf(own) === parent).reverse().flatMap((own) => {
    const link = own.parent && `${own.parent.link}${own.parent.turns ? ` after turn ${own.parent.turns}` : ""}`;
    const facts = [own.short_id, own.agent, `${own.turns} turn${own.turns === 1 ? "" : "s"}`, link, own.live && "live"];
    const row = button("", () => go({ session: own.session, index: undefined, step: undefined }), own.session === current);
    row.className = "row";
    row.style.paddingLeft = `${Math.min(depth, 5) * 0.8 + 0.3}rem`;
    row.append(h("span", {}, depth ? "↳" : "●"), h("span", {}, own.title), h("small", {}, facts.filter(Boolean).join(" · ")));
    return [row, ...sessionRows(own.session, depth + 1)];
  });
}

/** @param {Entry} entry */
function entryRow(entry) {
  const time = new Date(entry.time).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  const facts = [time, entry.kind !== "baseline" && entry.size, entry.open && "under way", entry.taken_back && "taken back", entry.partly_taken_back && "partly taken back", entry.left_conversation && "no longer in the conversation", entry.failure && "capture failed"];
  const className = entry.taken_back ? "gone" : { turn: "", edits: "user" }[entry.kind] ?? "faint";
  const row = button("", () => go({ index: entry.index, step: undefined, tab: "Changes" }), entry === selected());
  row.className = "row";
  const labels = entry.labels.map((label) => h("span", { className: "label" }, label));
  row.append(h("span", {}, String(entry.turn ?? "")), h("span", { className }, ...labels, titleOf(entry).slice(0, 300)), h("small", {}, entry.lost.length > 0 && h("span", { className: "bad" }, `${entry.lost[0].message} · `), facts.filter(Boolean).join(" · ")));
  return row;
}

/** The entries that have a row of their own, oldest first. */
function shownEntries() {
  const { entries, lines = [] } = state.timeline;
  const shown = new Set(lines.filter((line) => !line.fold).map((line) => line.index));
  return entries.filter((entry) => state.isExpanded || shown.has(entry.index));
}

/** The rows of the list, newest first. Several ways back in a row share one. */
function entryRows() {
  const { entries, lines = [] } = state.timeline;
  const rows = shownEntries().map((entry) => ({ index: entry.index, row: entryRow(entry) }));
  for (const { index, fold } of state.isExpanded ? [] : lines) {
    if (!fold || index < entries[0].index) continue;
    const row = button("", () => go({ isExpanded: true }));
    row.className = "row";
    row.append(h("span", {}, "▸"), h("span", { className: "faint" }, fold));
    rows.push({ index, row });
  }
  const canFold = lines.some((line) => line.fold) || lines.length <= (entries.at(-1)?.index ?? -1);
  const toggle = button(state.isExpanded ? "Fold the undos and redos" : "List every undo and redo", () => go({ isExpanded: !state.isExpanded }));
  return [...rows.sort((a, b) => b.index - a.index).map(({ row }) => row), canFold && toggle];
}

async function draw() {
  const { workspace, entries } = state.timeline;
  const drawing = ++state.drawing;
  fill("workspace", workspace);
  fill("sessions", ...sessionRows(null, 0));
  fill("entries", ...entryRows(), entries[0]?.index > 0 && button("Show earlier turns", () => go({ limit: state.limit * 2 })));
  fill("tabs", ...TABS.map((tab) => button(tab, () => go({ tab }), tab === state.tab)));
  const entry = selected();
  const views = { Changes: changesView, Map: mapView, Compare: compareView, Blame: blameView };
  const view = views[/** @type {keyof typeof views} */ (state.tab)];
  const content = entry ? await view(entry).catch((error) => [trouble(error)]) : [faint("Nothing is recorded yet. Start with `backturn install` or `backturn run -- CMD`.")];
  if (drawing === state.drawing) fill("view", ...content);
}

/** @param {Entry} entry @returns {Promise<Child[]>} */
async function changesView(entry) {
  const point = pointOf(entry);
  const steps = entry.steps.map(({ step, tool, command }) => {
    const name = `${entry.turn}.${step} ${tool}${command ? `: ${shortCommand(command)}` : ""}`;
    return button(name, () => go({ index: entry.index, step }), step === state.step);
  });
  const command = entry.steps.find(({ step }) => step === state.step)?.command;
  return [
    h("h3", {}, titleOf(entry)),
    entry.reply && faint(entry.reply.slice(0, 600)),
    entry.failure && trouble(entry.failure),
    h("div", { className: "bar" },
      entry.kind === "turn" && button(state.step ? "Revert this step" : "Revert this turn", () => review({ action: "revert", point })),
      button("Restore to here", () => review({ action: "restore", point })),
      entry.kind === "turn" && !state.step && button("Rewind to before it", () => chooseRewind(point)),
      button("Label", () => label(point)),
      button("Compare with now", () => go({ tab: "Compare", from: point, to: "now" }))),
    steps.length > 0 && h("div", { className: "bar" }, button("Whole turn", () => go({ step: undefined }), !state.step), ...steps),
    command && h("pre", { className: "command" }, command),
    ...patches(await ask("changes", { entry: entry.index, step: state.step })),
  ];
}

/** As much of a command as fits on a step's button. @param {string} command */
function shortCommand(command) {
  const characters = [...command.trim().replace(/\s+/g, " ")];
  return characters.length > 40 ? `${characters.slice(0, 40).join("")}…` : characters.join("");
}

const REGENERABLE = "Removed dependencies, build output, caches or logs, which stay removed:";
const paths = (/** @type {{ path: string }[]} */ items) => items.map((item) => item.path);
const remarks = (/** @type {Remark[]} */ items) => items.map((item) => `${item.path}: ${item.message}`);

/** @param {Change} file */
const describe = (file) =>
  [file.old_path ? `${file.old_path} → ${file.path}` : file.path, file.change, file.added !== null && `+${file.added} −${file.removed}`, file.mode && `mode ${file.old_mode} → ${file.mode}`].filter(Boolean).join("  ·  ");

/** @param {Patches} diff @returns {Child[]} */
function patches({ size, lost, saved, git, regenerable, changed_data, files, count }) {
  const shown = files.map((file) =>
    h("details", { open: true },
      h("summary", {}, describe(file), file.by !== "agent" && h("span", { className: file.by }, `  ·  ${file.by}`), " ", file.change !== "deleted" && !file.outside && button("Blame", () => go({ tab: "Blame", path: file.path }))),
      sideBySide(file.lines),
      file.cut && faint("The rest is too long for this page; `backturn diff` has it.")));
  const summary = `${size[0].toUpperCase()}${size.slice(1)}.`;
  return [list("", remarks(lost), "bad"), list("Deleted, and saved first:", paths(saved)), list("In git:", git), list(REGENERABLE, paths(regenerable)), changed_data && faint(changed_data), ...shown, count === 0 && faint(summary), count > files.length && faint(`And ${count - files.length} more files.`)];
}

/** @param {string[]} lines A patch's hunks. */
function sideBySide(lines) {
  const table = h("table", { className: "code" }, h("colgroup", {}, ...["number", "", "number", ""].map((className) => h("col", { className }))));
  const numbers = [0, 0];
  /** @type {string[][]} The removed and the added lines that wait to be paired. */
  let sides = [[], []];
  /** @param {(string | undefined)[]} texts @param {string[]} classes */
  const row = (texts, classes) =>
    table.append(h("tr", {}, ...texts.flatMap((text, side) => {
      const className = text === undefined ? "absent" : classes[side];
      return [h("td", { className: `number ${className}` }, text !== undefined && String(numbers[side]++)), h("td", { className }, text?.slice(1))];
    })));
  for (const line of [...lines, ""]) {
    if (line[0] === "-" || line[0] === "+") sides[Number(line[0] === "+")].push(line);
    if ("-+\\".includes(line[0])) continue;
    for (let at = 0; at < Math.max(sides[0].length, sides[1].length); at++) row([sides[0][at], sides[1][at]], ["removed", "added"]);
    sides = [[], []];
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) numbers.splice(0, 2, Number(hunk[1]), Number(hunk[2]));
    if (line[0] === " ") row([line, line], ["", ""]);
    else if (line) table.append(h("tr", {}, h("td", { className: "hunk", colSpan: 4 }, line)));
  }
  return table;
}

/** Files down, turns across, and a dot whose size follows the lines changed. @returns {Promise<Child[]>} */
async function mapView() {
  const entries = state.timeline.entries.filter((entry) => entry.files.length > 0 && entry.kind !== "operation");
  const size = (/** @type {Change} */ file) => (file.added ?? 1) + (file.removed ?? 0);
  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const file of entries.flatMap((entry) => entry.files)) totals.set(file.path, (totals.get(file.path) ?? 0) + size(file));
  const paths = [...totals].sort((a, b) => b[1] - a[1]).slice(0, 80).map(([path]) => path).sort();
  /** @param {Entry} entry @param {string} path */
  const cell = (entry, path) => {
    const file = entry.files.find((file) => file.path === path);
    if (!file) return h("td", {});
    const dot = button("", () => go({ index: entry.index, step: undefined, tab: "Changes" }));
    dot.className = file.by;
    dot.title = dot.ariaLabel = `${titleOf(entry).slice(0, 80)}: ${describe(file)}`;
    dot.style.width = dot.style.height = `${Math.min(24, 6 + 2.2 * Math.log2(1 + size(file)))}px`;
    return h("td", {}, dot);
  };
  const head = h("tr", {}, h("th", {}), ...entries.map((entry) => h("th", { title: titleOf(entry).slice(0, 200) }, String(entry.turn ?? "you"))));
  const rows = paths.map((path) => h("tr", {}, h("th", {}, path), ...entries.map((entry) => cell(entry, path))));
  const words = `Which turn touched which file. A larger dot is more lines; purple is not the agent's.${totals.size > paths.length ? ` These are the ${paths.length} busiest of ${totals.size} files.` : ""}`;
  return [faint(words), h("table", { className: "map" }, h("thead", {}, head), h("tbody", {}, ...rows))];
}

/** @param {string} verb @param {[string, string][]} fields @param {(values: string[]) => unknown} submit */
function form(verb, fields, submit) {
  const inputs = fields.map(([, value]) => h("input", { value, required: true }));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit(inputs.map((input) => input.value));
  };
  return h("form", { className: "bar", onsubmit }, ...fields.map(([name], at) => h("label", {}, `${name} `, inputs[at])), h("button", {}, verb));
}

/** @returns {Promise<Child[]>} */
async function compareView() {
  const compared = ask("compare", { point: state.from, to: state.to }).then((diff) => [h("h3", {}, `Changes ${diff.title}`), ...patches(diff)], (error) => [trouble(error)]);
  const points = form("Compare", [["From", state.from], ["to", state.to]], ([from, to]) => go({ from, to }));
  return [points, faint("A point is 7, before:7, 7.2, SESSION/7, a label, an id, at:15:10, or now."), ...(await compared)];
}

/** @param {Entry} entry @returns {Promise<Child[]>} */
async function blameView(entry) {
  const path = state.path || entry.files.find((file) => file.change !== "deleted" && !file.outside)?.path || "";
  /** @param {{ lines: { text: string, by: string, turn: ?number, prompt: ?string }[], count: number }} blamed */
  const table = ({ lines, count }) => [
    h("table", { className: "code" }, ...lines.map((line, at) => {
      const author = line.turn === null ? line.by : `${line.turn} ${line.prompt ?? ""}`;
      return h("tr", {}, h("td", { className: `author ${line.by === "baseline" ? "faint" : line.by}`, title: author }, author), h("td", { className: "number" }, String(at + 1)), h("td", {}, line.text));
    })),
    count > lines.length && faint(`And ${count - lines.length} more lines.`),
  ];
  const blamed = path ? await ask("blame", { path }).then(table, (error) => [trouble(error)]) : [];
  return [form("Blame", [["File", path]], ([path]) => go({ path })), ...blamed];
}

/** @param {string} title @param {Child[]} children */
function open(title, ...children) {
  dialog.replaceChildren(h("h3", {}, title), ...present(children));
  dialog.close();
  dialog.showModal();
}

/** @param {string} title @param {string[]} items @param {string} [className] */
const list = (title, items, className = "") => items.length > 0 && h("div", { className }, title, h("ul", {}, ...items.map((item) => h("li", {}, item))));

/** @param {unknown} error */
const refuse = (error) => open("That did not work", trouble(error), button("Close", () => dialog.close()));

/** @param {string} words */
function done(words) {
  dialog.close();
  fill("status", words);
  return load();
}

/** @param {string} point */
const label = (point) => open("Label this point", form("Save", [["Label", ""]], ([text]) => ask("label", { point, text }).then(() => done("Labelled."), refuse)));

/** @param {string} point */
function chooseRewind(point) {
  const modes = [["both", "Code and conversation"], ["conversation", "Conversation only"], ["code", "Code only"]];
  const choices = modes.map(([mode, words]) => button(words, () => review({ action: "rewind", point, mode })));
  open("What goes back?", h("div", { className: "bar" }, ...choices, button("Cancel", () => dialog.close())));
}

/** @param {{ path: string, patch: string, may_be_users: boolean }} hunk */
const hunkView = ({ path, patch, may_be_users }) =>
  h("div", {}, path, may_be_users && h("p", { className: "user" }, "Written while a shell command ran, so it may be your own edit."), sideBySide(patch.split("\n").slice(0, 2000)));

/** Asks for a plan, and shows it. @param {Wish} wish */
async function review(wish) {
  // If the page only guessed among several live sessions, the server makes the user choose one.
  const session = state.timeline.session_is_guess ? undefined : state.timeline.session;
  const plan = await ask("plan", { session, ...wish }).catch(refuse);
  if (plan) showPlan(wish, plan);
}

/**
 * Shows a plan, which only its own token can then carry out.
 * @param {Wish} wish @param {any} plan @param {string} [whyNew] Why it replaces the plan that the user agreed to.
 */
function showPlan(wish, plan, whyNew) {
  // A plan that is made again with other choices stays with its session and its turns.
  const bound = { ...wish, session: plan.session, turns: plan.turns };
  const ways = [["keep", "Keep what is there"], ["revert", "Take it back anyway"], ["markers", "Write both"]];
  const goAhead = button("Go ahead", () => {
    // A token works once, so a second click would report a failure after the success.
    goAhead.disabled = true;
    return ask("apply", { token: plan.token, offer_new_plan: true }).then((outcome) => {
      if (outcome.stale) return showPlan(wish, outcome.plan, outcome.stale);
      return done(outcome.resume ? `${outcome.verdict} Go on with: ${outcome.resume}` : outcome.verdict);
    }, refuse);
  });
  goAhead.disabled = !plan.token;
  /** @type {Change[]} */
  const files = plan.files;
  open(plan.summary,
    list("", remarks(plan.lost), "bad"),
    whyNew && trouble(whyNew),
    plan.refusal && trouble(plan.refusal),
    plan.conversation && faint(plan.conversation),
    files.length === 0 && faint("No file changes."),
    list("These files change:", files.filter((file) => !file.outside).map(describe)),
    list("These files outside the workspace change:", files.filter((file) => file.outside).map(describe)),
    plan.git && list(plan.git.included ? "In git, these changes are taken back:" : "Git stays as it is, with these changes:", plan.git.changes.map((/** @type {any} */ change) => change.message)),
    ...(plan.hunks ?? []).map(hunkView),
    list("Later changes that are kept:", paths(plan.kept_in_files)),
    list("Kept, since it is unclear whose they are:", paths(plan.unclear)),
    list("Left alone, since no checkpoint holds them:", paths(plan.left)),
    list("Staying as they are, for now:", remarks(plan.skipped)),
    list(REGENERABLE, paths(plan.regenerable)),
    list("Note:", plan.warnings),
    list("Conflicts:", plan.conflicts, "bad"),
    plan.conflicts.length > 0 && h("div", { className: "bar" }, ...ways.map(([way, words]) => button(words, () => review({ ...bound, on_conflict: way }), way === wish.on_conflict))),
    h("div", { className: "bar" },
      files.length > 0 && !plan.hunks && button("Show the lines", () => review({ ...bound, diff: true })),
      Object.assign(button("Cancel", () => dialog.close()), { autofocus: true }),
      plan.unclear.length > 0 && button("Take the unclear ones too", () => review({ ...bound, unclear: true })),
      (plan.git ? !plan.git.included : plan.skipped.some((/** @type {any} */ each) => each.reason === "needs-git")) && button("Take back git too", () => review({ ...bound, git: true })),
      goAhead));
}

/** @param {number} by */
async function move(by) {
  const entries = shownEntries();
  const next = entries[entries.findIndex((entry) => entry === selected()) + by];
  if (next) await go({ index: next.index, step: undefined });
  byId("entries").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
}

const help = () => open("Keys", list("", KEYS), button("Close", () => dialog.close()));
byId("undo").onclick = () => review({ action: "undo" });
byId("redo").onclick = () => review({ action: "redo" });
byId("keys").onclick = help;

document.addEventListener("keydown", (event) => {
  const entry = selected();
  if (!entry || dialog.open || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
  /** @type {Record<string, () => unknown>} */
  const actions = {
    j: () => move(-1),
    k: () => move(1),
    l: () => label(pointOf(entry)),
    v: () => review({ action: "revert", point: pointOf(entry) }),
    r: () => review({ action: "restore", point: pointOf(entry) }),
    u: () => review({ action: "undo" }),
    R: () => review({ action: "redo" }),
    "?": help,
    ...Object.fromEntries(TABS.map((tab, at) => [at + 1, () => go({ tab })])),
  };
  if (event.key in actions) event.preventDefault();
  actions[event.key]?.();
});

for (let wasLost = false; ; await new Promise((wake) => setTimeout(wake, 700))) {
  try {
    // A drawing would take away what is being typed.
    const isTyping = document.activeElement instanceof HTMLInputElement && !dialog.open;
    if ((await ask("revision", {})) !== state.timeline.revision && !isTyping && !dialog.open) await load();
    if (wasLost) fill("status");
    wasLost = false;
  } catch (error) {
    wasLost = true;
    fill("status", h("span", { className: "bad" }, error instanceof TypeError ? "backturn web has stopped." : String(error)));
  }
}
