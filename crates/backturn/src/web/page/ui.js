// Small parts that every view uses. All text enters the page through `h`, and never as markup.

import { h as element } from "preact";
import { useEffect, useRef } from "preact/hooks";

/** @import { Children } from "./types.js" */

/** Control characters, those without a width, and the marks that reorder text. */
const UNPRINTABLE = /(?![\n\t])[\p{Cc}\u200b\u2060\ufeff\u202a-\u202e\u2066-\u2069]/gu;

/** @param {Children} child */
export function printable(child) {
  if (typeof child !== "string") return child;
  return child.replace(UNPRINTABLE, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

/** Preact's `h`, which here also spells out what cannot be printed. */
export const h = /** @type {typeof element} */ (
  (/** @type {any} */ type, /** @type {any} */ properties, /** @type {any[]} */ ...children) =>
    element(type, properties, ...children.map(printable))
);

/** @param {Children} content @param {() => unknown} onClick @param {object} [properties] */
export const button = (content, onClick, properties) => h("button", { type: "button", onClick, ...properties }, content);

/** The attribute that marks the chosen one of several. @param {boolean} isCurrent */
export const current = (isCurrent) => ({ "aria-current": isCurrent ? /** @type {const} */ ("true") : undefined });

/** @param {Children[]} children */
export const bar = (...children) => h("div", { class: "bar" }, ...children);

/** @param {Children[]} children */
export const faint = (...children) => h("p", { class: "faint" }, ...children);

/** @param {unknown} error */
export const trouble = (error) => h("p", { class: "trouble" }, capital(error instanceof Error ? error.message : String(error)));

/** Nothing, if there are no items. @param {string} title @param {string[]} items @param {string} [className] */
export function list(title, items, className) {
  if (items.length === 0) return null;
  return h("div", { class: className }, title, h("ul", null, items.map((item) => h("li", null, item))));
}

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Several short facts in one line. @param {unknown[]} items Those that are empty or false are left out. */
export const facts = (...items) => items.filter(Boolean).join(" · ");

const TIME = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

/** @param {number | string} moment */
export const time = (moment) => TIME.format(new Date(moment));

/**
 * A text field that takes on `value` whenever that changes, and otherwise keeps what is typed.
 * @param {{ value?: string } & import("preact").InputHTMLAttributes<HTMLInputElement>} properties
 */
export function Field({ value = "", ...properties }) {
  const input = useRef(/** @type {?HTMLInputElement} */ (null));
  const first = useRef(value);
  useEffect(() => {
    if (input.current && first.current !== value && input.current.value !== value) input.current.value = value;
    first.current = value;
  }, [value]);
  const initial = useRef(value).current;
  return h("input", { ref: input, defaultValue: initial, autocomplete: "off", spellcheck: false, ...properties });
}

/**
 * @param {string} verb The words on its button.
 * @param {[label: string, value: string][]} fields
 * @param {(values: string[]) => unknown} submit
 */
export function form(verb, fields, submit) {
  const onSubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const inputs = /** @type {HTMLFormElement} */ (event.currentTarget).querySelectorAll("input");
    submit([...inputs].map((input) => input.value));
  };
  const labelled = fields.map(([label, value]) => h("label", null, `${label} `, h(Field, { value })));
  return h("form", { class: "bar", onSubmit }, labelled, h("button", null, verb));
}
