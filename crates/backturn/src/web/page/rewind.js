// The choice among the five rewinds.

import { closeDialog, Dialog, openDialog, refuse } from "./dialogs.js";
import { review } from "./plan.js";
import { ask } from "./server.js";
import { button, capital, form, h } from "./ui.js";

/** @import { Row } from "./types.js" */

/** @typedef {{ mode: string, label: string, summarizes: boolean, obstacle: ?string }} Choice */

/** @param {Row} turn */
export const chooseRewind = (turn) => ask("rewinds", { point: turn.key }).then((choices) => openDialog(RewindDialog, { turn, choices }), refuse);

/** @param {{ turn: Row, choices: Choice[] }} properties */
function RewindDialog({ turn, choices }) {
  const footer = button("Cancel", closeDialog);
  /** @param {Choice} choice */
  const choose = ({ mode, label, summarizes }) => {
    const plan = (/** @type {string[]} */ [instructions]) => review({ action: "rewind", point: turn.key, mode, instructions });
    if (!summarizes) return plan([]);
    openDialog(Dialog, { title: label, footer, children: form("Show the plan", [["What must the summary keep? (optional)", ""]], plan) });
  };
  /** @param {Choice} choice */
  const draw = (choice) => {
    const reason = choice.obstacle && h("small", null, capital(choice.obstacle));
    return button([choice.label, reason], () => choose(choice), { class: "choice", disabled: Boolean(choice.obstacle) });
  };
  return h(Dialog, { title: `Before turn ${turn.name}: ${turn.title}`, footer }, choices.map(draw));
}
