// The frame of a dialog, and the small dialogs: labels, the end of a rewind, the keys.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ask, loadOutline } from "./server.js";
import { go, update } from "./state.js";
import { bar, button, form, h, trouble } from "./ui.js";

/** @import { Children, Outcome } from "./types.js" */

let opened = 0;

export const closeDialog = () => update({ dialog: null });

/**
 * Opens a dialog in place of any other.
 * @template Properties
 * @param {import("preact").FunctionComponent<Properties>} component @param {Properties} properties
 */
export const openDialog = (component, properties) => update({ dialog: h(component, { key: ++opened, ...properties }) });

/**
 * @param {{ title: string, isWide?: boolean, isBusy?: boolean, footer?: Children, children?: Children }} properties
 * While it `isBusy`, Esc does not close it.
 */
export function Dialog({ title, isWide, isBusy, footer, children }) {
  const element = useRef(/** @type {?HTMLDialogElement} */ (null));
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    // Closing it gives the focus back to where it was.
    return () => dialog?.close();
  }, []);
  const onCancel = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (!isBusy) closeDialog();
  };
  // A browser does not always let Esc be cancelled.
  const onClose = () => element.current?.isConnected && closeDialog();
  return h("dialog", { ref: element, class: isWide ? "wide" : "", "aria-label": title, onCancel, onClose },
    h("h3", null, title),
    h("div", { class: "scroller" }, children),
    bar(footer ?? button("Close", closeDialog)));
}

/** @param {unknown} error */
export const refuse = (error) => openDialog(Dialog, { title: "That did not work", children: trouble(error) });

/** @param {string} status */
export function report(status) {
  update({ status, dialog: null });
  return loadOutline();
}

/** @param {{ point: string }} properties */
export function LabelDialog({ point }) {
  const [error, setError] = useState(/** @type {unknown} */ (undefined));
  const save = (/** @type {string[]} */ [text]) => ask("label", { point, text: text.trim() }).then(() => report("Labelled."), setError);
  return h(Dialog, { title: "Label this point", footer: button("Cancel", closeDialog) },
    form("Save", [["Label", ""]], save),
    Boolean(error) && trouble(error));
}

/** @param {{ title: string, text: string }} properties */
function Copyable({ title, text }) {
  const [words, setWords] = useState("Copy");
  const copy = () => navigator.clipboard.writeText(text).then(() => setWords("Copied"), () => setWords("Cannot copy"));
  return [bar(title, h("span", { class: "end" }, button(words, copy))), h("pre", null, text)];
}

/** Says where the conversation goes on, and hands the prompt back. @param {Outcome} outcome */
export function RewoundDialog({ verdict, session, short_session, resume, prompt, summarized }) {
  const showSession = () => {
    closeDialog();
    go({ session: session ?? undefined, guess: undefined, view: undefined, entry: undefined, step: undefined });
  };
  const footer = [session && button("Show the new session", showSession), button("Close", closeDialog, { autofocus: true })];
  return h(Dialog, { title: verdict, footer },
    summarized && h("p", null, `The conversation ${summarized}.`),
    resume && h(Copyable, { title: `The conversation goes on in session ${short_session}. To resume it:`, text: resume }),
    prompt && h(Copyable, { title: "Your prompt was:", text: prompt }));
}

/** @param {{ keys: string[][] }} properties Each key with its meaning. */
export function KeysDialog({ keys }) {
  const rows = keys.map(([key, meaning]) => h("tr", null, h("th", null, h("kbd", null, key)), h("td", null, meaning)));
  return h(Dialog, { title: "Keys" }, h("table", { class: "keys" }, rows));
}
