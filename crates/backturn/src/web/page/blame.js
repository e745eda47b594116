// Who wrote each line of a file.

import { useMemo, useState } from "preact/hooks";
import { Chunks } from "./chunks.js";
import { columns, LINE_HEIGHT, noLinesOf, text, useLines } from "./code.js";
import { useAnswer } from "./server.js";
import { go, openEntry, state } from "./state.js";
import { button, faint, form, h, trouble } from "./ui.js";

/** @import { Lines } from "./code.js" */

/** @typedef {{ by: string, session: ?string, short_session: ?string, turn: ?number, prompt: ?string, count: number }} Run Neighbouring lines by one author. */

/** @type {Record<string, string>} */
const AUTHORS = { user: "you", baseline: "there from the start", unclear: "unclear whose" };

/** @param {Run} run @param {string} path */
function author({ by, session, short_session, turn, prompt }, path) {
  if (session === null) return AUTHORS[by] ?? by;
  const open = () => openEntry(`${session}/${turn}`, session, { file: path });
  return button([h("span", { class: "name" }, `${short_session}/${turn}`), " ", h("span", null, prompt)], open, { title: prompt });
}

/** @param {{ runOfLine: Run[], start: number, end: number, lines: Lines }} properties */
function Table({ runOfLine, start, end, lines }) {
  const indexes = Array.from({ length: end - start }, (_, offset) => start + offset);
  const error = useLines(lines, { old: [], new: indexes });
  if (error) return trouble(error);
  const row = (/** @type {number} */ index) => {
    const run = runOfLine[index];
    const startsRun = run !== runOfLine[index - 1];
    return h("tr", { class: startsRun ? "first" : undefined },
      h("td", { class: `author ${run.by}` }, (startsRun || index === start) && author(run, lines.versions.path)),
      h("td", { class: "number" }, String(index + 1)),
      h("td", { class: "text" }, text(lines.new.get(index))));
  };
  return h("table", { class: "code" }, columns("author", "number", ""), h("tbody", null, indexes.map(row)));
}

/** @param {{ path: string, id: string, runs: Run[] }} properties */
function BlamedLines({ path, id, runs }) {
  const [lines] = useState(() => noLinesOf({ path, old: id, new: id }));
  const runOfLine = useMemo(() => runs.flatMap((run) => Array(run.count).fill(run)), [runs]);
  if (runs.length === 0) return faint("The file is empty.");
  const draw = (/** @type {number} */ start, /** @type {number} */ end) => h(Table, { runOfLine, start, end, lines });
  return h("section", { class: "file" }, h(Chunks, { count: runOfLine.length, size: 60, height: (start, end) => (end - start) * LINE_HEIGHT, draw }));
}

/** @param {{ path: string }} properties */
function Blame({ path }) {
  const { answer, error } = useAnswer("authors", { path });
  if (error) return trouble(error);
  return answer ? h(BlamedLines, { key: answer.id, path, id: answer.id, runs: answer.runs }) : faint("Loading…");
}

export function BlameView() {
  const { path = "" } = state.address;
  return [
    form("Blame", [["File", path]], ([path]) => go({ path })),
    path ? h(Blame, { key: path, path }) : faint("Type a path from the top of the workspace, or choose “Blame” beside a file in a diff."),
  ];
}
