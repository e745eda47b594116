// The calls to `backturn web`.

import { useLayoutEffect, useState } from "preact/hooks";
import { amendAddress, state, update } from "./state.js";

/** @import { Outline } from "./types.js" */

const POLL_MILLISECONDS = 700;
const token = new URLSearchParams(location.search).get("token") ?? "";

/** @param {string} name @param {object} [fields] @returns {Promise<any>} */
export async function ask(name, fields) {
  const body = JSON.stringify({ session: state.address.session, ...fields });
  const response = await fetch(`/api/${name}`, { method: "POST", headers: { "x-backturn-token": token }, body }).catch(() => {
    throw new Error("The server has stopped. Run backturn web again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  const answer = await response.json();
  if (answer.notices?.length) update({ notices: [...new Set([...state.notices, ...answer.notices])] });
  return answer;
}

/**
 * Asks, and asks again when `fields` change. The last answer stays until the next one is there, so
 * that nothing on the page moves meanwhile.
 * @template Fields
 * @param {string} name
 * @param {Fields & object} fields
 * @param {boolean} [followsHistory] Also ask again whenever something is recorded.
 * @returns {{ answer?: any, error?: unknown, asked?: Fields }}
 */
export function useAnswer(name, fields, followsHistory = true) {
  const [result, setResult] = useState({});
  // An ordinary effect would wait for a frame, in which there is nothing to see yet.
  useLayoutEffect(() => {
    let isWanted = true;
    ask(name, fields).then(
      (answer) => isWanted && setResult({ answer, asked: fields }),
      (error) => isWanted && setResult({ error, asked: fields }),
    );
    return () => (isWanted = false);
  }, [name, JSON.stringify(fields), followsHistory && state.reading]);
  return result;
}

let lastLoad = 0;

/** Reads the sessions and the timeline, and fixes the reader's place in the address. */
export async function loadOutline() {
  const load = ++lastLoad;
  const asked = state.address.session;
  try {
    /** @type {Outline} */
    const outline = await ask("outline");
    if (load !== lastLoad || asked !== state.address.session) return;
    const { guess } = state.address;
    const place = { session: outline.session, guess: asked ? guess : outline.session && "1", entry: entryToKeep(outline) };
    Object.assign(state, { outline, failure: undefined, reading: state.reading + 1 });
    amendAddress(place);
  } catch (failure) {
    if (load === lastLoad) update({ failure });
  }
}

/** @param {Outline} outline */
function entryToKeep({ rows }) {
  const { entry } = state.address;
  // The newest edits get an id once a checkpoint holds them.
  const successor = entry === "edits-now" ? rows[(state.outline?.rows.length ?? 0) - 1] : undefined;
  if (successor?.kind === "edits" || successor?.kind === "save") return successor.key;
  return entry ?? rows.findLast((row) => row.kind === "turn")?.key;
}

/** Keeps the outline up to date, for as long as the page is open. */
export async function followHistory() {
  // Edits made by hand are not recorded at once. The reader makes them in another window.
  addEventListener("focus", loadOutline);
  for (;;) {
    await new Promise((wake) => setTimeout(wake, POLL_MILLISECONDS));
    try {
      const revision = await ask("revision", { session: undefined });
      if (state.failure || (state.outline && revision !== state.outline.revision)) await loadOutline();
    } catch (failure) {
      update({ failure });
    }
  }
}
