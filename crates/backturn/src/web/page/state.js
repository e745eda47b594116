// What the page shows. All that says where the reader is lives in the address, so that reload and
// Back work.

/** @import { Children, Outline, Row } from "./types.js" */

/**
 * @typedef {object} Address
 * @property {string} [session]
 * @property {string} [guess] The page chose the session, and the user has not.
 * @property {string} [view]
 * @property {string} [entry] The key of an entry of the timeline.
 * @property {string} [step]
 * @property {string} [file] The file of a diff to scroll to.
 * @property {string} [search]
 * @property {string} [unfolded] Every undo and redo has a row of its own.
 * @property {string} [layout] "unified" or "split".
 * @property {string} [from]
 * @property {string} [to]
 * @property {string} [path] The file to blame.
 * @property {string} [page] Of the map.
 * @property {string} [fork]
 * @property {string} [against] The fork that `fork` is compared with.
 */

/** @returns {Address} */
const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const state = {
  address: readAddress(),
  /** Counts the moves to something else to read. Each starts afresh, at the top. */
  visit: 0,
  /** @type {Outline | undefined} */
  outline: undefined,
  /** Counts the readings of the outline. What may have changed with it is then asked for again. */
  reading: 0,
  /** @type {unknown} Why the outline cannot be read. */
  failure: undefined,
  /** @type {Children} */
  dialog: null,
  status: "",
  /** @type {string[]} The server gives each notice once, so it stays until it is dismissed. */
  notices: [],
};

let redraw = () => {};

/** @param {() => void} listener */
export function onUpdate(listener) {
  redraw = listener;
}

/** @param {Partial<typeof state>} changes */
export function update(changes) {
  Object.assign(state, changes);
  redraw();
}

/** @param {Address} address */
function arrive(address) {
  const subject = (/** @type {Address} */ { session, view, entry }) => JSON.stringify([session, view, entry]);
  update({ address, visit: state.visit + Number(subject(address) !== subject(state.address)) });
}

/** @param {Address} changes */
function hashWith(changes) {
  const fields = Object.entries({ ...state.address, ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(fields)}`;
}

/** Moves to another address, from which Back returns. @param {Address} changes */
export function go(changes) {
  if (hashWith(changes) !== location.hash) history.pushState(null, "", hashWith(changes));
  arrive(readAddress());
}

/** Corrects the address of what the reader already sees. @param {Address} changes */
export function amendAddress(changes) {
  history.replaceState(null, "", hashWith(changes));
  update({ address: readAddress() });
}

addEventListener("popstate", () => {
  state.dialog = null;
  arrive(readAddress());
});

/** Opens an entry. It is looked for in `session` unless the timeline has it. @param {string} key @param {string} [session] @param {Address} [more] */
export function openEntry(key, session, more) {
  const isHere = !session || state.outline?.rows.some((row) => row.key === key);
  go({ session: isHere ? state.address.session : session, guess: undefined, view: undefined, entry: key, step: undefined, file: undefined, ...more });
}

/** The entry in the address, or else the last turn. @returns {Row | undefined} */
export function selectedRow() {
  const rows = state.outline?.rows ?? [];
  const { entry } = state.address;
  return entry ? rows.findLast((row) => row.key === entry) : (rows.findLast((row) => row.kind === "turn") ?? rows.at(-1));
}

/** The point after an entry or one of its steps. The key of an entry without a number ends in its id. @param {Row} row @param {string | number} [step] */
export function pointOf(row, step) {
  if (row.name) return step ? `${row.key}.${step}` : row.key;
  return row.key.slice(row.key.indexOf("-") + 1);
}

export const isSplit = () => (state.address.layout ? state.address.layout === "split" : innerWidth >= 1200);
