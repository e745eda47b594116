// What was deleted and is still missing, in any session.

import { Chunks } from "./chunks.js";
import { review } from "./plan.js";
import { useAnswer } from "./server.js";
import { openEntry } from "./state.js";
import { bar, button, count, facts, faint, h, time, trouble } from "./ui.js";

/** @import { Path, Remark } from "./types.js" */

/**
 * @typedef {object} DeletionFields
 * @property {boolean} folder
 * @property {number} file_count
 * @property {boolean} recoverable
 * @property {Remark[]} lost
 * @property {?string} time
 * @property {string} last_seen
 * @property {string} by
 * @property {?string} session
 * @property {?number} turn
 * @property {?string} command
 * @property {?string} prompt
 */

/** @param {Path & DeletionFields} deletion */
function row(deletion) {
  const { path, path_bytes, folder, file_count, recoverable, lost, session, turn } = deletion;
  const when = deletion.time ? time(deletion.time) : `after ${time(deletion.last_seen)}`;
  const cause = (deletion.command ?? deletion.prompt ?? (deletion.by === "user" ? "by you" : "")).slice(0, 160);
  return h("div", { key: path, class: "deletion" },
    bar(
      h("strong", null, `${path}${folder ? "/" : ""}`),
      h("span", { class: "faint" }, facts(folder && file_count > 0 && count(file_count, "file"), when, cause)),
      h("span", { class: "end" },
        session && button("Show the turn", () => openEntry(`${session}/${turn}`, session, { file: path })),
        recoverable ? button("Recover", () => review({ action: "recover", file: { path, path_bytes } })) : h("span", { class: "bad" }, "Cannot be brought back"))),
    recoverable && lost.length > 0 && h("p", { class: "bad" }, `Cannot be brought back: ${lost.map((each) => each.path).join(", ")}`));
}

export function DeletedView() {
  const { answer, error } = useAnswer("deleted", {});
  if (error) return trouble(error);
  if (!answer) return faint("Loading…");
  const { deleted } = answer;
  if (deleted.length === 0) return faint("No checkpoint shows a deleted file that is still missing.");
  return h(Chunks, { count: deleted.length, size: 40, height: (start, end) => (end - start) * 48, draw: (start, end) => deleted.slice(start, end).map(row) });
}
