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

/** The rows of a diff. Each is only made when it is asked for, since there may be very many. */
class Rows {
  length = 0;
  /** @type {{ start: number, count: number, make: (offset: number) => DiffRow }[]} */
  #stretches = [];

  /** @param {number} count @param {(offset: number) => DiffRow} make */
  add(count, make) {
    if (count > 0) this.#stretches.push({ start: this.length, count, make });
    this.length += count;
  }

  /** @param {number} first @param {number} end */
  slice(first, end) {
    const rows = [];
    for (const { start, count, make } of this.#stretches) {
      if (start >= end) break;
      for (let row = Math.max(first, start); row < Math.min(end, start + count); row++) rows.push(make(row - start));
    }
    return rows;
  }
}

/**
 * @param {Hunk[]} hunks
 * @param {number} oldLineCount
 * @param {object} options
 * @param {Record<number, Expansion>} options.expansions By the hunk after the gap.
 * @param {boolean} options.isSplit
 * @param {boolean} options.hasHeadings Each hunk gets a row above it.
 */
export function layOut(hunks, oldLineCount, { expansions, isSplit, hasHeadings }) {
  const rows = new Rows();
  for (let hunk = 0; hunk <= hunks.length; hunk++) {
    const [, gapStart, , newGapStart] = hunks[hunk - 1] ?? [0, 0, 0, 0];
    const length = (hunks[hunk]?.[0] ?? oldLineCount) - gapStart;
    const top = (hunk > 0 ? CONTEXT : 0) + (expansions[hunk]?.top ?? 0);
    const bottom = (hunk < hunks.length ? CONTEXT : 0) + (expansions[hunk]?.bottom ?? 0);
    const hidden = length - top - bottom;
    /** @param {number} from @param {number} count */
    const addSame = (from, count) => rows.add(count, (offset) => ({ kind: "same", old: gapStart + from + offset, new: newGapStart + from + offset }));
    if (hidden > 1) {
      addSame(0, top);
      rows.add(1, () => ({ kind: "gap", hunk, hidden }));
      addSame(top + hidden, bottom);
    } else {
      addSame(0, length);
    }
    if (hunk === hunks.length) break;
    if (hasHeadings) rows.add(1, () => ({ kind: "heading", hunk }));
    addChanges(rows, hunks[hunk], hunk, isSplit);
  }
  return rows;
}

/** @param {Rows} rows @param {Hunk} lines @param {number} hunk @param {boolean} isSplit */
function addChanges(rows, [oldStart, oldEnd, newStart, newEnd], hunk, isSplit) {
  const [removed, added] = [oldEnd - oldStart, newEnd - newStart];
  // Side by side, the added lines stand beside the removed ones, and otherwise below them.
  const firstAdded = isSplit ? 0 : removed;
  rows.add(Math.max(removed, firstAdded + added), (offset) => ({
    kind: "change",
    old: offset < removed ? oldStart + offset : undefined,
    new: offset >= firstAdded && offset < firstAdded + added ? newStart + offset - firstAdded : undefined,
    hunk: offset === 0 ? hunk : undefined,
  }));
}
