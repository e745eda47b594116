// The lines of a diff, which are loaded as they come into view.

import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { Chunks } from "./chunks.js";
import { layOut } from "./rows.js";
import { ask } from "./server.js";
import { button, count, h, printable, trouble } from "./ui.js";

/** @import { DiffRow, Expansion } from "./rows.js" */
/** @import { Children, Hunk, Pieces, Versions } from "./types.js" */

export const LINE_HEIGHT = 19;
const ROWS_PER_CHUNK = 12;
/** So many chunks are drawn at once, without waiting for a frame to say that they are in view. */
const FIRST_CHUNKS = 3;
const EXPANSION = 20;

/**
 * @typedef {object} Lines The lines loaded so far.
 * @property {Versions} versions
 * @property {Map<number, Pieces>} old
 * @property {Map<number, Pieces>} new
 * @property {{ old: number[], new: number[], done: Promise<void> }} [next] The request that is about to be sent.
 */

/** @param {Versions} versions @returns {Lines} */
export const noLinesOf = (versions) => ({ versions, old: new Map(), new: new Map() });

/**
 * Loads some lines, in one request with all others that are wanted at this moment. They then take
 * one frame to draw, and not one for each chunk.
 * @param {Lines} lines @param {number[]} oldLines @param {number[]} newLines
 */
function load(lines, oldLines, newLines) {
  const send = async () => {
    const [old_lines, new_lines] = [request.old, request.new].map((indexes) => indexes.sort((a, b) => a - b));
    lines.next = undefined;
    const answer = await ask("lines", { ...lines.versions, old_lines, new_lines });
    old_lines.forEach((line, index) => lines.old.set(line, answer.old[index]));
    new_lines.forEach((line, index) => lines.new.set(line, answer.new[index]));
  };
  /** @type {NonNullable<Lines["next"]>} */
  const request = (lines.next ??= { old: [], new: [], done: Promise.resolve().then(send) });
  request.old.push(...oldLines);
  request.new.push(...newLines);
  return request.done;
}

/** Loads those of some lines that are still missing. @param {Lines} lines @param {{ old: number[], new: number[] }} wanted */
export function useLines(lines, wanted) {
  const [error, setError] = useState(/** @type {unknown} */ (undefined));
  const [, redraw] = useState({});
  const oldLines = wanted.old.filter((line) => !lines.old.has(line));
  const newLines = wanted.new.filter((line) => !lines.new.has(line));
  useLayoutEffect(() => {
    if (oldLines.length + newLines.length > 0) load(lines, oldLines, newLines).then(() => redraw({}), setError);
  }, [`${oldLines}/${newLines}`]);
  return error;
}

/** @param {Pieces | undefined} pieces */
export const text = (pieces) => pieces?.map(([words, classes]) => (classes ? h("span", { class: classes }, words) : printable(words)));

/** @param {string[]} classes */
export const columns = (...classes) => h("colgroup", null, classes.map((name) => h("col", { class: name })));

/**
 * @typedef {object} HunkControls
 * @property {(hunk: Hunk, index: number) => Children} [heading] Goes in a row above the hunk.
 * @property {(index: number) => Children} [action] Goes beside its first line.
 */

/** @param {{ versions: Versions, hunks: Hunk[], oldLineCount: number, isSplit: boolean } & HunkControls} properties */
export function Code({ versions, hunks, oldLineCount, isSplit, heading, action }) {
  const [lines] = useState(() => noLinesOf(versions));
  const [expansions, setExpansions] = useState(/** @type {Record<number, Expansion>} */ ({}));
  const options = { expansions, isSplit, hasHeadings: Boolean(heading) };
  const rows = useMemo(() => layOut(hunks, oldLineCount, options), [hunks, ...Object.values(options)]);

  /** @param {number} hunk @param {number} hidden */
  const gap = (hunk, hidden) => {
    const { top, bottom } = expansions[hunk] ?? { top: 0, bottom: 0 };
    const expand = (/** @type {Expansion} */ expansion) => () => setExpansions({ ...expansions, [hunk]: expansion });
    const isLong = hidden > EXPANSION;
    return [
      isLong && hunk > 0 && button(`↓ ${EXPANSION} more`, expand({ top: top + EXPANSION, bottom })),
      isLong && hunk < hunks.length && button(`↑ ${EXPANSION} more`, expand({ top, bottom: bottom + EXPANSION })),
      button(`Show ${count(hidden, "unchanged line")}`, expand({ top: top + hidden, bottom })),
    ];
  };
  /** @param {DiffRow} row */
  const controls = ({ kind, hunk, hidden = 0 }) => {
    if (hunk === undefined) return null;
    if (kind === "gap") return gap(hunk, hidden);
    return kind === "heading" ? heading?.(hunks[hunk], hunk) : action?.(hunk);
  };
  return h(Chunks, {
    count: rows.length,
    leading: FIRST_CHUNKS * ROWS_PER_CHUNK,
    size: ROWS_PER_CHUNK,
    height: (start, end) => (end - start) * LINE_HEIGHT,
    draw: (start, end) => h(Table, { rows: rows.slice(start, end), lines, isSplit, controls }),
  });
}

/** @param {{ rows: DiffRow[], lines: Lines, isSplit: boolean, controls: (row: DiffRow) => Children }} properties */
function Table({ rows, lines, isSplit, controls }) {
  const error = useLines(lines, {
    old: rows.flatMap((row) => (row.kind === "change" ? (row.old ?? []) : [])),
    new: rows.flatMap((row) => row.new ?? []),
  });
  if (error) return trouble(error);
  // Laying out empty rows first would double the work.
  const hasText = (/** @type {DiffRow} */ row) => lines.new.has(row.new ?? -1) || lines.old.has(row.old ?? -1);
  if (!rows.some(hasText) && rows.some((row) => row.kind === "same" || row.kind === "change")) {
    return h("div", { style: { height: `${rows.length * LINE_HEIGHT}px` } });
  }

  /** @param {number | undefined} line @param {string} className */
  const number = (line, className) => h("td", { class: `number ${className}` }, line === undefined ? "" : String(line + 1));
  /** @param {DiffRow} row @param {"old" | "new"} side */
  const cell = (row, side) => {
    const line = row[side];
    if (row.kind === "same") return { className: "", content: text(lines.new.get(row.new ?? 0)) };
    if (line === undefined) return { className: "absent", content: null };
    return { className: side === "old" ? "removed" : "added", content: text(lines[side].get(line)) };
  };
  /** @param {DiffRow} row */
  const cells = (row) => {
    if (isSplit) {
      return /** @type {const} */ (["old", "new"]).flatMap((side) => {
        const { className, content } = cell(row, side);
        return [number(row[side], className), h("td", { class: `text ${className}` }, content)];
      });
    }
    const { className, content } = cell(row, row.new === undefined ? "old" : "new");
    return [number(row.old, className), number(row.new, className), h("td", { class: `text ${className}` }, content)];
  };
  /** @param {DiffRow} row */
  const tableRow = (row) => {
    if (row.kind === "same" || row.kind === "change") {
      return h("tr", { key: `${row.old}/${row.new}` }, cells(row), h("td", { class: "action" }, controls(row)));
    }
    const content = controls(row);
    return content && h("tr", { key: `${row.kind}/${row.hunk}` }, h("td", { class: row.kind, colSpan: isSplit ? 5 : 4 }, content));
  };
  const layout = isSplit ? columns("number", "", "number", "", "action") : columns("number", "number", "", "action");
  return h("table", { class: "code" }, layout, h("tbody", null, rows.map(tableRow)));
}
