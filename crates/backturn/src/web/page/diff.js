// A diff: what it lost, its list of files, and the files themselves.

import { useEffect, useState } from "preact/hooks";
import { Chunks } from "./chunks.js";
import { File, heightOf, lineCounts } from "./file.js";
import { amendAddress, isSplit, state } from "./state.js";
import { bar, button, capital, count, current, h, list } from "./ui.js";

/** @import { HunkControls } from "./code.js" */
/** @import { FileOptions } from "./file.js" */
/** @import { Change, Diff as DiffData, Remark } from "./types.js" */

const FILES_PER_CHUNK = 6;
const NAME_HEIGHT = 24;

/** @typedef {(file: Change, index: number) => FileOptions & HunkControls} OptionsOf */

/** @param {Remark[]} items */
export const remarks = (items) => items.map(({ path, message }) => `${path}: ${message}`);

/** @param {{ files: Change[], optionsOf?: OptionsOf, scrollRequest?: { path?: string } }} properties */
export function Files({ files, optionsOf, scrollRequest }) {
  const needed = files.findIndex((file) => file.path === scrollRequest?.path);
  /** @param {Change} file @param {number} index */
  const draw = (file, index) =>
    h(File, { key: `${file.path}/${file.folder}`, file, scrollRequest: index === needed ? scrollRequest : undefined, ...optionsOf?.(file, index) });
  return h(Chunks, {
    count: files.length,
    size: FILES_PER_CHUNK,
    needed: Math.max(needed, 0),
    stay: true,
    height: (start, end) => files.slice(start, end).reduce((sum, file) => sum + heightOf(file), 0),
    draw: (start, end) => files.slice(start, end).map((file, offset) => draw(file, start + offset)),
  });
}

/** @param {{ files: Change[], chosen?: string, choose: (path: string) => void }} properties */
function FileList({ files, chosen, choose }) {
  /** @param {Change} file */
  const draw = (file) => {
    const slash = file.path.lastIndexOf("/");
    const name = h("span", { class: `path ${file.change}` }, file.path.slice(slash + 1), " ", h("span", { class: "faint" }, file.path.slice(0, slash + 1)));
    return button([name, lineCounts(file)], () => choose(file.path), { title: file.path, ...current(file.path === chosen) });
  };
  return h("nav", { class: "file-list scroller", "aria-label": "Files" },
    h(Chunks, { count: files.length, size: 50, height: (start, end) => (end - start) * NAME_HEIGHT, draw: (start, end) => files.slice(start, end).map(draw) }));
}

export function layoutSwitch() {
  const choice = (/** @type {string} */ words, /** @type {string} */ layout) =>
    button(words, () => amendAddress({ layout }), current(isSplit() === (layout === "split")));
  return h("span", { class: "end switch" }, choice("Unified", "unified"), choice("Side by side", "split"));
}

/** @param {{ diff: DiffData, optionsOf?: OptionsOf }} properties */
export function Diff({ diff, optionsOf }) {
  const { files } = diff;
  const [scrollRequest, setScrollRequest] = useState({ path: state.address.file });
  const choose = (/** @type {string} */ path) => {
    amendAddress({ file: path });
    setScrollRequest({ path });
  };
  useEffect(() => {
    const step = (/** @type {Event} */ event) => {
      const index = files.findIndex((file) => file.path === scrollRequest.path);
      const next = files[index + /** @type {CustomEvent<number>} */ (event).detail];
      if (next) choose(next.path);
    };
    addEventListener("step-file", step);
    return () => removeEventListener("step-file", step);
  });
  return [
    list("", remarks(diff.lost), "bad"),
    list("In git:", diff.git),
    diff.remarks.map((remark) => h("p", null, `${capital(remark)}.`)),
    bar(h("strong", null, capital(diff.size || count(files.length, "file"))), files.length > 0 && layoutSwitch()),
    h("div", { class: files.length > 1 ? "diff has-list" : "diff" },
      files.length > 1 && h(FileList, { files, chosen: scrollRequest.path, choose }),
      h("div", null, h(Files, { files, optionsOf, scrollRequest }))),
  ];
}
