// The page as a whole: the header, the sidebar, and one of the views.

import { render } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { BlameView } from "./blame.js";
import { CompareView } from "./compare.js";
import { DeletedView } from "./deleted.js";
import { EntryView } from "./entry.js";
import { ForksView } from "./forks.js";
import { listenToKeys, showKeys } from "./keys.js";
import { MapView } from "./map.js";
import { review } from "./plan.js";
import { followHistory, loadOutline } from "./server.js";
import { Sidebar } from "./sidebar.js";
import { amendAddress, go, onUpdate, state, update } from "./state.js";
import { button, current, faint, Field, h, trouble } from "./ui.js";

const SEARCH_DELAY_MILLISECONDS = 250;

/** @type {{ name?: string, title: string, component: import("preact").FunctionComponent }[]} */
const VIEWS = [
  { title: "Changes", component: EntryView },
  { name: "map", title: "Map", component: MapView },
  { name: "compare", title: "Compare", component: CompareView },
  { name: "blame", title: "Blame", component: BlameView },
  { name: "deleted", title: "Deleted", component: DeletedView },
  { name: "forks", title: "Forks", component: ForksView },
];

const showView = (/** @type {number} */ index) => go({ view: VIEWS[index].name, file: undefined });

let searchTimer = 0;

function searchField() {
  const onInput = (/** @type {Event} */ event) => {
    const search = /** @type {HTMLInputElement} */ (event.target).value;
    clearTimeout(searchTimer);
    searchTimer = window.setTimeout(() => amendAddress({ search }), SEARCH_DELAY_MILLISECONDS);
  };
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Enter" || event.key === "ArrowDown") document.querySelector("#entries")?.querySelector("button")?.focus();
    if (event.key === "Enter") event.preventDefault();
  };
  const words = "Search prompts, labels, paths and changed text";
  return h(Field, { id: "search", type: "search", placeholder: "Search prompts, labels, paths and code", "aria-label": words, value: state.address.search, onInput, onKeyDown });
}

function notices() {
  const dismiss = (/** @type {string} */ notice) => update({ notices: state.notices.filter((other) => other !== notice) });
  const startOver = () => go(Object.fromEntries(Object.keys(state.address).map((name) => [name, undefined])));
  return h("div", { id: "notices", role: "alert" },
    Boolean(state.failure) && h("div", null, trouble(state.failure), !state.outline && state.address.session && button("Show the newest session", startOver)),
    state.notices.map((notice) => h("div", { key: notice }, trouble(notice), button("Dismiss", () => dismiss(notice)))));
}

function App() {
  const [, redraw] = useState({});
  const { address, outline } = state;
  useLayoutEffect(() => onUpdate(() => redraw({})), []);
  useLayoutEffect(() => {
    if (!outline || outline.session !== address.session) loadOutline();
  }, [address.session]);

  const view = VIEWS.find(({ name }) => name === address.view) ?? VIEWS[0];
  const content = () => {
    if (!outline || outline.session !== address.session) return faint("Loading…");
    if (outline.sessions.length === 0) return faint("Nothing is recorded yet. In a terminal, backturn install sets up your agents.");
    return h(view.component, null);
  };
  return [
    h("header", { id: "top" },
      h("h1", { title: outline?.workspace }, "↶ backturn"),
      h("span", { id: "workspace", class: "faint" }, outline?.workspace.split(/[\\/]/).at(-1)),
      searchField(),
      h("output", { id: "status", "aria-live": "polite" }, state.status),
      button("Undo", () => review({ action: "undo" }), { title: "Take back the agent's last turn (u)" }),
      button("Redo", () => review({ action: "redo" }), { title: "Take back the last way back (R)" }),
      button("?", showKeys, { "aria-label": "Keys" })),
    outline ? h(Sidebar, { outline }) : h("aside", null),
    h("main", null,
      notices(),
      h("nav", { id: "tabs", "aria-label": "Views" }, VIEWS.map((each, index) => button(each.title, () => showView(index), current(each === view)))),
      h("section", { key: state.visit, id: "view", class: "scroller", tabIndex: 0 }, content())),
    state.dialog,
  ];
}

render(h(App, null), document.body);
listenToKeys(showView);
followHistory();
