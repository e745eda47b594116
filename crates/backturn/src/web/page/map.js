// Which turn touched which file: files down, turns across, and a dot that grows with the change.

import { Chunks } from "./chunks.js";
import { useAnswer } from "./server.js";
import { go, openEntry, state } from "./state.js";
import { bar, button, count, faint, h, trouble } from "./ui.js";

/** @import { Row } from "./types.js" */

/**
 * @typedef {{ column: number, by: string, lines: ?[number, number] }} Cell
 * @typedef {{ path: string, cells: Cell[] }} MapRow
 * @typedef {{ columns: (Row & { count: number })[], files: MapRow[], pages: number }} MapData
 */

const ROW_HEIGHT = 28;

export function MapView() {
  const page = Number(state.address.page ?? 0);
  const { answer, error } = useAnswer("map", { page });
  if (error) return trouble(error);
  if (!answer) return faint("Loading…");
  const { columns, files, pages } = /** @type {MapData} */ (answer);

  /** @param {string} path @param {Cell} cell */
  const dot = (path, { column, by, lines }) => {
    const size = `${Math.min(22, 7 + 2 * Math.log2(1 + (lines ? lines[0] + lines[1] : 1)))}px`;
    const words = `${columns[column].title}: ${path}${lines ? ` +${lines[0]} −${lines[1]}` : ""}`;
    const open = () => openEntry(columns[column].key, undefined, { file: path });
    return button("", open, { class: by, title: words, "aria-label": words, style: { width: size, height: size, gridColumn: column + 2 } });
  };
  /** @param {MapRow} file */
  const row = ({ path, cells }) => h("div", { class: "map-row" }, h("span", { class: "path", title: path }, h("bdi", null, path)), cells.map((cell) => dot(path, cell)));
  const headings = columns.map((column) => {
    const number = column.name?.slice(column.name.lastIndexOf("/") + 1) ?? "you";
    return h("span", { title: `${column.name ?? ""} ${column.title}` }, number, h("small", null, String(column.count)));
  });
  return h("div", { class: "map-view" },
    bar(
      h("span", { class: "faint" }, `${count(files.length, "file")}. A larger dot is more lines, and a purple one is not the agent's.`),
      page + 1 < pages && button("Earlier turns", () => go({ page: String(page + 1) })),
      page > 0 && button("Later turns", () => go({ page: String(page - 1) }))),
    h("div", { class: "map scroller", tabIndex: 0, style: { "--columns": columns.length } },
      h("div", { class: "map-row headings" }, h("span", { class: "path" }, "Turn", h("small", null, "files")), headings),
      h(Chunks, { count: files.length, size: 40, height: (start, end) => (end - start) * ROW_HEIGHT, draw: (start, end) => files.slice(start, end).map(row) })));
}
