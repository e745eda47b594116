// What differs between any two points.

import { Diff } from "./diff.js";
import { useAnswer } from "./server.js";
import { go, state } from "./state.js";
import { faint, form, h, trouble } from "./ui.js";

/** @param {{ from: string, to: string }} properties */
function Difference({ from, to }) {
  const { answer, error } = useAnswer("difference", { point: from, to });
  if (error) return trouble(error);
  return answer ? [h("h3", null, `Changes ${answer.title}`), h(Diff, { diff: answer.diff })] : faint("Loading…");
}

export function CompareView() {
  const { from = "0", to = "now" } = state.address;
  return [
    form("Compare", [["From", from], ["to", to]], ([from, to]) => go({ from: from.trim(), to: to.trim(), file: undefined })),
    faint("A point is 7, before:7, 7.2, SESSION/7, a label, an id, at:15:10, or now."),
    h(Difference, { key: JSON.stringify([from, to]), from, to }),
  ];
}
