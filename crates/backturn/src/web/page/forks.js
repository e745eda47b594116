// The workspace's forks beside each other, and adopting one.

import { Diff } from "./diff.js";
import { review } from "./plan.js";
import { useAnswer } from "./server.js";
import { go, state } from "./state.js";
import { bar, button, capital, count, current, facts, faint, h, trouble } from "./ui.js";

/** @import { Change, Diff as DiffData } from "./types.js" */

/** @typedef {{ folder: string, name: string, origin: string, reply: ?string, duration: ?string, diff: DiffData }} Fork */

/** The id of each path's content before and after a fork's changes. @param {Fork} fork */
function contents({ diff }) {
  /** @type {Map<string, ?string>[]} */
  const [before, after] = [new Map(), new Map()];
  for (const file of diff.files) {
    before.set(file.old_path ?? file.path, file.old ?? null);
    if (file.old_path && !after.has(file.old_path)) after.set(file.old_path, null);
    after.set(file.path, file.new ?? null);
  }
  return { before, after };
}

/** What turns the content of one fork into that of another from the same checkpoint. @param {Fork} from @param {Fork} to @returns {DiffData} */
function between(from, to) {
  const [first, second] = [contents(from), contents(to)];
  const origin = new Map([...first.before, ...second.before]);
  /** @type {Change[]} */
  const files = [];
  for (const path of [...new Set([...first.after.keys(), ...second.after.keys()])].sort()) {
    const [old, added] = [first, second].map(({ after }) => (after.has(path) ? after.get(path) : origin.get(path)) ?? null);
    if (old !== added) files.push({ path, old, new: added, change: old ? (added ? "modified" : "deleted") : "added", by: "agent", added: null, removed: null });
  }
  return { size: `${count(files.length, "file")} with other content`, lost: [], git: [], remarks: [], files };
}

/** @param {Fork} fork @param {boolean} isShown */
function card({ folder, name, reply, duration, diff }, isShown) {
  return h("div", { key: folder, class: "fork", ...current(isShown) },
    h("strong", { title: folder }, `Fork ${name}`),
    faint(facts(capital(diff.size), duration)),
    reply && h("div", { class: "reply", tabIndex: 0 }, reply),
    bar(button("Show its changes", () => go({ fork: folder, against: undefined, file: undefined })), button("Adopt", () => review({ action: "adopt", fork: folder }), { class: "primary" })));
}

export function ForksView() {
  const { answer, error } = useAnswer("forks", {});
  if (error) return trouble(error);
  if (!answer) return faint("Loading…");
  /** @type {Fork[]} */
  const forks = answer.forks;
  if (forks.length === 0) return faint("This workspace has no forks. In a terminal, backturn fork makes them.");
  const shown = forks.find((fork) => fork.folder === state.address.fork) ?? forks[0];
  const siblings = forks.filter((fork) => fork !== shown && fork.origin === shown.origin);
  const against = siblings.find((fork) => fork.folder === state.address.against);
  const baseline = (/** @type {string} */ words, /** @type {Fork | undefined} */ fork) =>
    button(words, () => go({ fork: shown.folder, against: fork?.folder, file: undefined }), current(fork === against));
  const stores = against ? [shown.folder, against.folder] : [shown.folder];
  return [
    h("div", { class: "forks" }, forks.map((fork) => card(fork, fork === shown))),
    bar(h("h3", null, `Fork ${shown.name}, compared with`), baseline("Its start", undefined), siblings.map((fork) => baseline(`Fork ${fork.name}`, fork))),
    h(Diff, { key: String(stores), diff: against ? between(against, shown) : shown.diff, optionsOf: () => ({ forks: stores, hidesAuthors: true }) }),
  ];
}
