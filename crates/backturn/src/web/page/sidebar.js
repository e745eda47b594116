// The list of sessions, and the timeline or the results of a search.

import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Chunks } from "./chunks.js";
import { useAnswer } from "./server.js";
import { amendAddress, go, openEntry, selectedRow, state } from "./state.js";
import { button, count, current, facts, faint, h, time, trouble } from "./ui.js";

/** @import { Children, Line, Outline, Row, Session } from "./types.js" */

const ROW_HEIGHT = 46;
const ROWS_PER_CHUNK = 20;

/** @typedef {{ size: string, lost: ?string, git: ?string }} Size */

const heightOfRows = (/** @type {number} */ start, /** @type {number} */ end) => (end - start) * ROW_HEIGHT;

/** @param {{ mark: string, title: Children, detail?: Children, isCurrent?: boolean, indent?: number, onClick: () => void }} properties */
function ListRow({ mark, title, detail, isCurrent = false, indent = 0, onClick }) {
  const element = useRef(/** @type {?HTMLButtonElement} */ (null));
  useLayoutEffect(() => {
    if (isCurrent) element.current?.scrollIntoView({ block: "nearest" });
  }, [isCurrent]);
  const content = [h("span", { class: "name" }, mark), h("span", { class: "title" }, title), h("small", null, detail)];
  return button(content, onClick, { ref: element, class: "row", style: { paddingLeft: `${indent * 0.8}rem` }, ...current(isCurrent) });
}

/** The newest first, each with those that came from it below it. Using one does not move it. @param {Session[]} sessions */
function sessionTree(sessions) {
  const known = new Set(sessions.map(({ session }) => session));
  /** @type {Map<string | undefined, Session[]>} */
  const children = new Map();
  for (const session of sessions.toSorted((a, b) => Date.parse(a.started) - Date.parse(b.started))) {
    const parent = session.parent && known.has(session.parent.session) ? session.parent.session : undefined;
    if (!children.has(parent)) children.set(parent, []);
    children.get(parent)?.push(session);
  }
  const tree = [];
  const waiting = (children.get(undefined) ?? []).map((session) => ({ session, depth: 0 }));
  for (let next; (next = waiting.pop()); ) {
    tree.push(next);
    const depth = next.depth + 1;
    waiting.push(...(children.get(next.session.session) ?? []).map((session) => ({ session, depth })));
  }
  return tree;
}

/** @param {{ sessions: Session[] }} properties */
function Sessions({ sessions }) {
  const tree = useMemo(() => sessionTree(sessions), [sessions]);
  /** @param {{ session: Session, depth: number }} node */
  const draw = ({ session: { session, short_id, agent, turns, parent, live, title }, depth }) => {
    const isCurrent = session === state.address.session;
    const link = parent && `${parent.link}${parent.turns ? ` after turn ${parent.turns}` : ""}`;
    const detail = facts(live && "live", short_id, agent, count(turns, "turn"), link);
    const onClick = () => go(isCurrent ? { guess: undefined } : { session, guess: undefined, entry: undefined, step: undefined, file: undefined, page: undefined });
    return h(ListRow, { key: session, mark: depth ? "↳" : live ? "●" : "○", title, detail, isCurrent, indent: Math.min(depth, 4), onClick });
  };
  const needed = tree.findIndex((node) => node.session.session === state.address.session);
  return h(Chunks, { count: tree.length, size: ROWS_PER_CHUNK, needed, height: heightOfRows, draw: (start, end) => tree.slice(start, end).map(draw) });
}

/** @param {Row} row @param {Size | undefined} size @param {Row | undefined} selected */
function entryRow(row, size, selected) {
  const className = row.states?.includes("taken back") ? "gone" : ({ turn: "", edits: "user" }[row.kind] ?? "faint");
  const title = [row.labels?.map((label) => h("span", { class: "label" }, label)), h("span", { class: className }, (row.kind === "edits" && size?.git) || row.title)];
  const detail = [
    size?.lost && h("span", { class: "bad" }, `${size.lost} · `),
    h("span", null, facts(...(row.states ?? []), time(row.time), row.kind !== "baseline" && size?.size)),
  ];
  const isCurrent = row.key === (state.address.entry ?? selected?.key);
  return h(ListRow, { key: row.key, mark: row.name ?? "", title, detail, isCurrent, onClick: () => openEntry(row.key, row.session) });
}

/** The lines of the timeline, oldest first. @param {Outline} outline @returns {Line[]} */
export const linesOf = (outline) => (state.address.unfolded ? outline.rows.map((_, index) => index) : outline.lines);

/** @param {{ rows: Row[], lines: Line[], selected?: Row }} properties */
function TimelineChunk({ rows, lines, selected }) {
  const keys = lines.flatMap((line) => (typeof line === "number" ? [rows[line].key] : []));
  /** @type {Record<string, Size>} */
  const sizes = useAnswer("sizes", { keys }).answer ?? {};
  return lines.toReversed().map((line) => {
    if (typeof line === "number") return entryRow(rows[line], sizes[rows[line].key], selected);
    const title = h("span", { class: "faint" }, line.fold);
    return h(ListRow, { key: `fold ${line.last}`, mark: "▸", title, detail: time(rows[line.last].time), onClick: () => amendAddress({ unfolded: "1" }) });
  });
}

/** @param {{ outline: Outline }} properties */
function Timeline({ outline }) {
  const { rows } = outline;
  const lines = linesOf(outline);
  const selected = selectedRow();
  return h(Chunks, {
    count: lines.length,
    size: ROWS_PER_CHUNK,
    isReversed: true,
    needed: lines.findLastIndex((line) => typeof line === "number" && rows[line] === selected),
    height: heightOfRows,
    draw: (start, end) => h(TimelineChunk, { rows, lines: lines.slice(start, end), selected }),
  });
}

/** @param {{ text: string }} properties */
function Results({ text }) {
  const { answer, error, asked } = useAnswer("search", { text });
  if (asked?.text !== text) return faint("Searching…");
  if (error) return trouble(error);
  /** @type {Row[]} */
  const rows = answer.rows;
  const draw = (/** @type {number} */ start, /** @type {number} */ end) => rows.slice(start, end).toReversed().map((row) => entryRow(row, undefined, undefined));
  return [
    faint(rows.length === 0 ? "No prompt, label, path or changed text has that." : `${count(rows.length, "result")}, from all sessions`),
    h(Chunks, { count: rows.length, size: ROWS_PER_CHUNK, isReversed: true, height: heightOfRows, draw }),
  ];
}

/** @param {{ outline: Outline }} properties */
export function Sidebar({ outline }) {
  const { search, unfolded } = state.address;
  const canFold = !search && outline.lines.length < outline.rows.length;
  const toggle = () => amendAddress({ unfolded: unfolded ? undefined : "1" });
  return h("aside", null,
    h("h2", null, "Sessions"),
    h("nav", { id: "sessions", class: "scroller", "aria-label": "Sessions" }, h(Sessions, { sessions: outline.sessions })),
    h("h2", null, search ? "Found" : "Timeline", canFold && button(unfolded ? "Fold" : "List all", toggle, { title: "Whether each undo and redo has a row of its own" })),
    h("nav", { key: `${outline.session} ${Boolean(search)}`, id: "entries", class: "scroller", "aria-label": "Timeline" }, search ? h(Results, { text: search }) : h(Timeline, { outline })));
}
