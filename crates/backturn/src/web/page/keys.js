// The keys that work outside fields and dialogs.

import { KeysDialog, LabelDialog, openDialog } from "./dialogs.js";
import { REVERTS } from "./entry.js";
import { review } from "./plan.js";
import { chooseRewind } from "./rewind.js";
import { linesOf } from "./sidebar.js";
import { amendAddress, isSplit, openEntry, pointOf, selectedRow, state } from "./state.js";

/** @import { Row } from "./types.js" */

/** @param {number} by */
function move(by) {
  const { outline } = state;
  if (!outline) return;
  const rows = linesOf(outline).flatMap((line) => (typeof line === "number" ? [outline.rows[line]] : []));
  const selected = selectedRow();
  const next = rows[rows.findIndex((row) => row === selected) + by];
  if (next) openEntry(next.key);
}

/** @param {(row: Row, point: string) => unknown} act */
const withSelected = (act) => () => {
  const row = selectedRow();
  if (row && row.kind !== "failure") act(row, pointOf(row, state.address.step));
};

/** @param {number} by */
const stepFile = (by) => dispatchEvent(new CustomEvent("step-file", { detail: by }));

/** @type {[key: string, meaning: string, act: () => unknown][]} */
const KEYS = [
  ["j", "The older entry", () => move(-1)],
  ["k", "The newer entry", () => move(1)],
  ["n", "The next file", () => stepFile(1)],
  ["p", "The previous file", () => stepFile(-1)],
  ["s", "Unified, or side by side", () => amendAddress({ layout: isSplit() ? "unified" : "split" })],
  ["/", "Search; also by a glob, since:TIME or at:TIME", () => document.getElementById("search")?.focus()],
  ["w", "Rewind to before this turn", withSelected((row) => row.kind === "turn" && chooseRewind(row))],
  ["v", "Revert this entry, and keep all later work", withSelected((row, point) => REVERTS[row.kind] && review({ action: REVERTS[row.kind] ?? "", point }))],
  ["r", "Restore all files to just after this entry", withSelected((_, point) => review({ action: "restore", point }))],
  ["l", "Label this point", withSelected((_, point) => openDialog(LabelDialog, { point }))],
  ["u", "Undo", () => review({ action: "undo" })],
  ["R", "Redo", () => review({ action: "redo" })],
  ["?", "These keys", showKeys],
];

export function showKeys() {
  const keys = KEYS.map(([key, meaning]) => [key, meaning]);
  openDialog(KeysDialog, { keys: [...keys, ["1 to 6", "The views"]] });
}

/** @param {(index: number) => void} showView */
export function listenToKeys(showView) {
  document.addEventListener("keydown", (event) => {
    if (state.dialog || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    const act = /^[1-6]$/.test(event.key) ? () => showView(Number(event.key) - 1) : KEYS.find(([key]) => key === event.key)?.[2];
    if (!act) return;
    event.preventDefault();
    act();
  });
}
