// One changed file: its heading, and below that its lines, its images or its sizes.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Code, LINE_HEIGHT } from "./code.js";
import { useAnswer } from "./server.js";
import { isSplit } from "./state.js";
import { button, count, facts, faint, h, trouble } from "./ui.js";

/** @import { HunkControls } from "./code.js" */
/** @import { Change, Children, Comparison, Versions } from "./types.js" */

/** @type {Record<string, string>} */
const AUTHORS = { user: "by you", unclear: "unclear whose", backturn: "by backturn", agent: "by the agent" };

/** @param {Change} file @param {string[]} [forks] @returns {Versions} */
export const versionsOf = (file, forks) => ({ path: file.path, old: file.old, new: file.new, forks });

/** A guess at the height of a file's diff, in pixels. @param {Change} file */
export const heightOf = (file) => 60 + LINE_HEIGHT * (Math.max(file.added ?? 0, file.removed ?? 0) + 4);

/** @param {Change} file */
export function lineCounts({ added, removed }) {
  if (!added && !removed) return null;
  return h("span", { class: "counts" }, h("span", { class: "plus" }, `+${added}`), " ", h("span", { class: "minus" }, `−${removed}`));
}

/** @param {Change} file */
function authorsOf(file) {
  const authors = new Set([file, ...(file.also_by ?? [])].map(({ by }) => by));
  return authors.size === 1 && authors.has("agent") ? "" : [...authors].map((by) => AUTHORS[by] ?? by).join(", ");
}

/**
 * @typedef {object} FileOptions
 * @property {string[]} [forks] The forks whose stores have its content.
 * @property {Children} [before] Goes before the file's name.
 * @property {Children} [after] Goes at the end of the heading.
 * @property {Children} [above] Goes above the lines.
 * @property {boolean} [hidesAuthors]
 * @property {boolean} [startsOpen] Even if it is generated.
 */

/**
 * @param {{ file: Change, scrollRequest?: object } & FileOptions & HunkControls} properties
 * A new `scrollRequest` brings the file into view.
 */
export function File({ file, scrollRequest, forks, before, after, above, hidesAuthors, startsOpen, heading, action }) {
  const element = useRef(/** @type {?HTMLElement} */ (null));
  const [choice, setChoice] = useState(startsOpen ? true : undefined);
  useLayoutEffect(() => {
    if (!scrollRequest) return;
    element.current?.scrollIntoView();
    element.current?.querySelector("button")?.focus({ preventScroll: true });
  }, [scrollRequest]);

  /** @type {{ answer?: Comparison, error?: unknown, asked?: Versions }} */
  const { answer, error, asked } = useAnswer("file", versionsOf(file, forks), false);
  const isOpen = choice ?? !answer?.generated;
  const name = `${file.old_path ? `${file.old_path} → ` : ""}${file.path}${file.folder ? "/" : ""}`;
  const notes = facts(file.change !== "modified" && file.change, file.mode && `${file.old_mode} → ${file.mode}`, file.outside && "outside the workspace", answer?.generated && "generated");
  const body = () => {
    if (error) return trouble(error);
    if (!answer || !asked) return h("div", { style: { height: `${heightOf(file) - 60}px` } });
    return h(Content, { key: `${asked.old}/${asked.new}`, versions: asked, comparison: answer, heading, action });
  };
  return h("section", { class: "file", ref: element },
    h("header", null,
      before,
      button(name, () => setChoice(!isOpen), { class: "fold", "aria-expanded": isOpen }),
      lineCounts(file),
      notes && h("span", { class: "faint" }, notes),
      !hidesAuthors && h("span", { class: "user" }, authorsOf(file)),
      h("span", { class: "end" }, after)),
    isOpen && above,
    isOpen && body());
}

/** @param {?number} size */
const bytes = (size) => (size === null ? "no file" : count(size, "byte"));

/** @param {{ versions: Versions, comparison: Comparison } & HunkControls} properties */
function Content({ versions, comparison, heading, action }) {
  const { kind, sizes, hunks = [], old_line_count = 0, images } = comparison;
  if (versions.old === versions.new) return null;
  const figure = (/** @type {?string} */ source, /** @type {number} */ side) => {
    const caption = side === 0 ? "Before" : "After";
    return h("figure", null, source && h("img", { src: source, alt: caption }), h("figcaption", null, `${caption}: ${bytes(sizes[side])}`));
  };
  const what = kind === "huge" ? "Too large to compare" : kind === "binary" ? "Binary file" : "Empty file";
  // A file that was added or deleted has only one side.
  const hasTwoSides = Boolean(versions.old && versions.new);
  return [
    images && h("div", { class: "images" }, images.map(figure)),
    !images && hunks.length === 0 && faint(`${what}. Before: ${bytes(sizes[0])}. After: ${bytes(sizes[1])}.`),
    hunks.length > 0 && h(Code, { versions, hunks, oldLineCount: old_line_count, isSplit: hasTwoSides && isSplit(), heading, action }),
  ];
}
