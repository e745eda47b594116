// Which lines of a file's two versions stand in which row of its diff.

/** @import { Hunk } from "./types.js" */

const CONTEXT = 3;

/**
 * @typedef {object} DiffRow
 * @property {"same" | "change" | "gap" | "heading"} kind
 * @property {number} [old] A line of the old version, from 0.
 * @property {number} [new]
 * @property {number} [hunk] The hunk that starts here, or that follows this gap.
 * @property {number} [hidden] How many lines a gap stands for.
 *
 * @typedef {{ top: number, bottom: number }} Expansion How many more lines a gap shows at each end.
 */

/**
 * @param {Hunk[]} hunks
 * @param {number} oldLineCount
 * @param {object} options
 * @param {Record<number, Expansion>} options.expansions By the hunk after the gap.
 * @param {boolean} options.isSplit
 * @param {boolean} options.hasHeadings Each hunk gets a row above it.
 */
export function layOut(hunks, oldLineCount, { expansions, isSplit, hasHeadings }) {
  /** @type {DiffRow[]} */
  const rows = [];
  for (let hunk = 0; hunk <= hunks.length; hunk++) {
    const [, gapStart, , newGapStart] = hunks[hunk - 1] ?? [0, 0, 0, 0];
    const length = (hunks[hunk]?.[0] ?? oldLineCount) - gapStart;
    const top = (hunk > 0 ? CONTEXT : 0) + (expansions[hunk]?.top ?? 0);
    const bottom = (hunk < hunks.length ? CONTEXT : 0) + (expansions[hunk]?.bottom ?? 0);
    const hidden = length - top - bottom;
    for (let offset = 0; offset < length; offset++) {
      if (offset === top && hidden > 1) {
        rows.push({ kind: "gap", hunk, hidden });
        offset += hidden - 1;
      } else {
        rows.push({ kind: "same", old: gapStart + offset, new: newGapStart + offset });
      }
    }
    if (hunk === hunks.length) break;
    if (hasHeadings) rows.push({ kind: "heading", hunk });
    const first = rows.length;
    addChanges(rows, hunks[hunk], isSplit);
    rows[first].hunk = hunk;
  }
  return rows;
}

/** @param {DiffRow[]} rows @param {Hunk} hunk @param {boolean} isSplit */
function addChanges(rows, [oldStart, oldEnd, newStart, newEnd], isSplit) {
  if (isSplit) {
    for (let old = oldStart, added = newStart; old < oldEnd || added < newEnd; old++, added++) {
      rows.push({ kind: "change", old: old < oldEnd ? old : undefined, new: added < newEnd ? added : undefined });
    }
  } else {
    for (let old = oldStart; old < oldEnd; old++) rows.push({ kind: "change", old });
    for (let added = newStart; added < newEnd; added++) rows.push({ kind: "change", new: added });
  }
}
