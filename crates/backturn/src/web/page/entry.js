// The view of one entry of the timeline: its prompt, reply and steps, and what it changed.

import { LabelDialog, openDialog, refuse, report } from "./dialogs.js";
import { Diff } from "./diff.js";
import { versionsOf } from "./file.js";
import { review } from "./plan.js";
import { chooseRewind } from "./rewind.js";
import { ask, useAnswer } from "./server.js";
import { go, pointOf, selectedRow, state } from "./state.js";
import { bar, button, current, facts, faint, h, time, trouble } from "./ui.js";

/** @import { OptionsOf } from "./diff.js" */
/** @import { Entry, Row } from "./types.js" */

/** The action that takes back an entry of each kind. @type {Record<string, string | undefined>} */
export const REVERTS = { turn: "revert", edits: "revert_edits", save: "revert_edits" };

/** @param {Row} row @param {string} point @returns {OptionsOf} */
const actionsFor = (row, point) => (file) => {
  // A turn's diff also has what the user saved meanwhile, which a revert keeps.
  const isOwn = row.kind !== "turn" || [file, ...(file.also_by ?? [])].some(({ by }) => by === "agent" || by === "unclear");
  const action = isOwn ? REVERTS[row.kind] : undefined;
  const path = { path: file.path, path_bytes: file.path_bytes };
  const revert = { action: action ?? "", point, file: path, unclear: file.by === "unclear" };
  const isThere = file.change !== "deleted" && !file.folder;
  const revertHunk = (/** @type {number} */ index) =>
    button("↶", () => review({ ...revert, hunk: { ...versionsOf(file), index } }), { title: "Revert this hunk", "aria-label": "Revert this hunk" });
  return {
    hidesAuthors: row.kind !== "turn",
    after: [
      isThere && !file.outside && file.added !== null && button("Blame", () => go({ view: "blame", path: file.path })),
      isThere && button("Restore this file", () => review({ action: "restore", point, file: path }), { title: "Make it as it was just after this entry" }),
      action && button("Revert this file", () => review(revert), { title: "Take back this change, and keep all later ones" }),
    ],
    action: action && file.change === "modified" ? revertHunk : undefined,
  };
};

/** @param {Entry} entry */
function conversation({ prompt = "", title, interjections, reply }) {
  const message = (/** @type {string} */ speaker, /** @type {string} */ text) =>
    h("div", { class: "message" }, h("span", { class: "faint" }, speaker), h("div", { tabIndex: 0 }, text.replaceAll("\r\n", "\n").trim()));
  return [
    prompt.trim() && prompt.trim() !== title && message("Prompt", prompt),
    interjections.map((text) => message("Then", text)),
    reply && message("Reply", reply),
  ];
}

/** @param {Entry} entry @param {number | undefined} chosen */
function steps({ turn, steps }, chosen) {
  if (steps.length === 0) return null;
  /** @param {number | undefined} step @param {string} tool @param {string} detail */
  const row = (step, tool, detail) => {
    const content = [h("span", { class: "name" }, step ? `${turn}.${step}` : String(turn)), h("strong", null, tool), h("code", null, detail)];
    return button(content, () => go({ step: step?.toString(), file: undefined }), current(step === chosen));
  };
  return h("nav", { class: "steps", "aria-label": "Steps" },
    row(undefined, "Whole turn", ""),
    steps.map(({ step, tool, command, paths }) => row(step, tool, command ?? paths.join(" "))));
}

/** @param {Entry} entry */
function labels(entry) {
  const remove = (/** @type {string} */ text) => ask("unlabel", { point: pointOf(entry), text }).then(() => report("Removed the label."), refuse);
  return entry.labels?.map((text) => h("span", { class: "label" }, text, button("×", () => remove(text), { "aria-label": `Remove the label ${text}` })));
}

export function EntryView() {
  const key = state.address.entry ?? selectedRow()?.key;
  const { answer, error, asked } = useAnswer("entry", { key, step: Number(state.address.step) || undefined });
  if (error) return trouble(error);
  if (!answer) return faint("Loading…");
  /** @type {Entry} */
  const entry = answer;
  const step = asked?.step;
  const point = pointOf(entry, step);
  const isTurn = entry.kind === "turn";
  const revert = entry.diff && (isTurn || entry.diff.files.length + entry.diff.git.length > 0) && REVERTS[entry.kind];
  const hasPoint = entry.kind !== "failure";
  return [
    h("h3", null, entry.title),
    bar(h("span", { class: "faint" }, facts(isTurn && `Turn ${entry.name}`, time(entry.time))), entry.states?.map((words) => h("span", { class: "state" }, words)), labels(entry)),
    conversation(entry),
    entry.failure && trouble(entry.failure),
    hasPoint && bar(
      isTurn && button("Rewind to before it", () => chooseRewind(entry), { class: "primary" }),
      revert && button(`Revert ${isTurn ? (step ? "this step" : "this turn") : "these edits"}`, () => review({ action: revert, point })),
      button("Restore to here", () => review({ action: "restore", point })),
      button("Label", () => openDialog(LabelDialog, { point })),
      button("Compare with now", () => go({ view: "compare", from: point, to: "now", file: undefined }))),
    steps(entry, step),
    entry.diff && entry.kind !== "baseline" && h(Diff, { key: step, diff: entry.diff, optionsOf: actionsFor(entry, point) }),
  ];
}
