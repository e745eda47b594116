// A plan, with its lines and the choices in it. Only its own token can carry it out.

import { useState } from "preact/hooks";
import { closeDialog, Dialog, openDialog, refuse, report, RewoundDialog } from "./dialogs.js";
import { Files, layoutSwitch, remarks } from "./diff.js";
import { ask } from "./server.js";
import { state, update } from "./state.js";
import { bar, button, count, current, faint, h, list, trouble } from "./ui.js";

/** @import { OptionsOf } from "./diff.js" */
/** @import { Path, Pick, Plan, Request } from "./types.js" */

const WAYS = [["keep", "Keep what is there"], ["revert", "Take it back anyway"], ["markers", "Write both"]];

/** Asks for a plan, and shows it. @param {Request} request @param {string[]} [unticked] The paths that stay as they are. */
export async function review(request, unticked = []) {
  // An undo and a redo name no turn. If the page only guessed among several live sessions, the
  // server makes the user choose one.
  const hasRivals = (state.outline?.sessions ?? []).filter((session) => session.live).length > 1;
  const isGuess = ["undo", "redo"].includes(request.action) && state.address.guess && hasRivals;
  update({ status: "Planning…" });
  try {
    const plan = await ask("plan", { session: isGuess ? undefined : state.address.session, ...request, choose: true });
    openDialog(PlanDialog, { request, plan, unticked });
  } catch (error) {
    refuse(error);
  }
  update({ status: "" });
}

/** The user's choice among a plan's files and hunks. @param {Plan} plan @param {string[]} unticked */
function useChoice(plan, unticked) {
  const [picks, setPicks] = useState(plan.picks ?? []);
  const [excluded, setExcluded] = useState(() => plan.files.flatMap((file, index) => (file.excluded || unticked.includes(file.path) ? [index] : [])));
  const picksOf = (/** @type {number} */ file) => picks.filter((pick) => pick.file === file);
  const isTicked = (/** @type {number} */ file) => !excluded.includes(file) && (!plan.picks || picksOf(file).some((pick) => pick.goes_back !== false));
  const isCutDown = (/** @type {number} */ file) => picksOf(file).some((pick) => pick.goes_back === false && !pick.is_conflict);
  return {
    picks,
    excluded,
    picksOf,
    isTicked,
    undecided: picks.filter((pick) => pick.goes_back === null && !excluded.includes(pick.file)).length,
    /** The paths to leave out of a new plan, whose hunks may be others. */
    leftPaths: () => plan.files.filter((_, index) => excluded.includes(index) || isCutDown(index)).map((file) => file.path),
    /** @param {number} file */
    toggleFile(file) {
      if (isTicked(file)) return setExcluded([...excluded, file]);
      setExcluded(excluded.filter((other) => other !== file));
      if (picksOf(file).every((pick) => pick.goes_back === false)) {
        setPicks(picks.map((pick) => (pick.file === file ? { ...pick, goes_back: pick.is_conflict ? null : true } : pick)));
      }
    },
    /** @param {Pick} decided @param {boolean} goes_back */
    decide: (decided, goes_back) => setPicks(picks.map((pick) => (pick === decided ? { ...pick, goes_back } : pick))),
  };
}

/** @param {ReturnType<typeof useChoice>} choice @param {boolean} isAdoption @returns {OptionsOf} */
const controlsFor = (choice, isAdoption) => (file, index) => {
  const picks = choice.picksOf(index);
  const disabled = choice.excluded.includes(index);
  /** @param {Pick | undefined} pick */
  const control = (pick) => {
    if (!pick) return null;
    const warning = pick.may_be_users && h("span", { class: "user" }, "Written while a shell command ran, so it may be your own edit.");
    if (pick.is_conflict) {
      const way = (/** @type {string} */ words, /** @type {boolean} */ goesBack) =>
        button(words, () => choice.decide(pick, goesBack), { disabled, ...current(pick.goes_back === goesBack) });
      return bar(h("strong", { class: "bad" }, "Conflict"), way("Keep the present lines (−)", false), way(isAdoption ? "Use the fork's lines (+)" : "Use the earlier lines (+)", true), warning);
    }
    if (picks.length === 1) return warning && bar(warning);
    const box = h("input", { type: "checkbox", disabled, checked: pick.goes_back === true && !disabled, onChange: () => choice.decide(pick, !pick.goes_back) });
    return bar(h("label", null, box, " Change these lines"), warning);
  };
  return {
    hidesAuthors: true,
    startsOpen: picks.some((pick) => pick.is_conflict),
    before: h("input", { type: "checkbox", "aria-label": `Change ${file.path}`, checked: choice.isTicked(index), onChange: () => choice.toggleFile(index) }),
    above: control(picks.find((pick) => pick.first_line === null)),
    heading: ([oldStart]) => control(picks.find((pick) => pick.first_line === oldStart)),
  };
};

/** What a plan does besides changing files, and what it leaves. @param {Plan} plan */
function notes(plan) {
  const paths = (/** @type {Path[]} */ items) => items.map((item) => item.path);
  const { git } = plan;
  return [
    plan.conversation && h("p", null, plan.conversation),
    plan.summary_notice && h("p", null, h("strong", null, plan.summary_notice)),
    list("These files outside the workspace change:", paths(plan.files.filter((file) => file.outside))),
    git && list(git.included ? "In git, these changes are taken back:" : "Git stays as it is, with these changes:", git.changes.map((change) => change.message)),
    list("Later changes that are kept:", paths(plan.kept_in_files)),
    list("Kept, since it is unclear whose they are:", paths(plan.unclear)),
    list("Left alone, since no checkpoint holds them:", paths(plan.left)),
    list("Staying as they are, for now:", remarks(plan.skipped)),
    list("Removed dependencies, build output, caches or logs, which stay removed:", paths(plan.regenerable)),
    list("Note:", plan.warnings),
    list("Conflicts:", plan.conflicts, "bad"),
  ];
}

/** @param {{ request: Request, plan: Plan, unticked: string[], whyNew?: string }} properties */
function PlanDialog({ request, plan, unticked, whyNew }) {
  const choice = useChoice(plan, unticked);
  const [isOverruled, setOverruled] = useState(false);
  const [isBusy, setBusy] = useState(false);

  // A plan that is made again with other choices stays with its session and its turns.
  const revise = (/** @type {Partial<Request>} */ changes) => () =>
    review({ ...request, session: plan.session, turns: plan.turns, ...changes }, request.hunk ? [] : choice.leftPaths());

  const goAhead = async () => {
    setBusy(true);
    const picks = plan.picks && choice.picks.map((pick) => pick.goes_back);
    const consent = plan.objections.at(-1)?.consent;
    try {
      const outcome = await ask("apply", { session: plan.session, token: plan.token, picks, excluded: choice.excluded, consent, offer_new_plan: true, choose: true });
      if (outcome.stale) return openDialog(PlanDialog, { request, plan: outcome.plan, unticked: [], whyNew: outcome.stale });
      report(outcome.verdict);
      if (outcome.resume || outcome.prompt) openDialog(RewoundDialog, outcome);
    } catch (error) {
      refuse(error);
    }
  };

  const ticked = plan.files.filter((_, index) => choice.isTicked(index)).length;
  const hasEffect = ticked > 0 || plan.files.length === 0 || plan.conversation || plan.git?.included;
  // A token works once, so a second click would report a failure after the success.
  const canGoAhead = plan.token && hasEffect && choice.undecided === 0 && (isOverruled || plan.objections.length === 0) && !isBusy;
  const offersGit = plan.git ? !plan.git.included : plan.skipped.some((each) => each.reason === "needs-git");
  const isSummarizing = isBusy && plan.summary_notice;
  const ways = WAYS.filter(([way]) => way !== "markers" || plan.can_write_both);

  const footer = [
    plan.unclear.length > 0 && button("Take the unclear ones too", revise({ unclear: true }), { disabled: isBusy }),
    offersGit && button("Take back git too", revise({ git: true }), { disabled: isBusy }),
    h("span", { class: "end faint" }, isSummarizing ? "Waiting for the summary…" : choice.undecided > 0 && `${count(choice.undecided, "conflict")} to decide`),
    isSummarizing ? button("Give up", () => ask("give_up")) : button("Cancel", closeDialog, { autofocus: true, disabled: isBusy }),
    button("Go ahead", goAhead, { class: "primary", disabled: !canGoAhead }),
  ];
  return h(Dialog, { title: plan.summary, isWide: plan.files.length > 0, isBusy, footer },
    list("", remarks(plan.lost), "bad"),
    whyNew && trouble(whyNew),
    plan.refusal && trouble(plan.refusal),
    plan.has_hunk === false && trouble("Those lines have changed since. Tick the ones that should go back."),
    plan.objections.map(({ message }) => trouble(message)),
    plan.objections.length > 0 && h("label", null, h("input", { type: "checkbox", checked: isOverruled, onChange: () => setOverruled(!isOverruled) }), " I have read that, and want to go on"),
    notes(plan),
    plan.conflicts.length > 0 && bar("At every conflict:", ways.map(([way, words]) => button(words, revise({ on_conflict: way }), { disabled: isBusy, ...current(way === request.on_conflict) }))),
    plan.files.length === 0 ? faint("No file changes.") : bar(h("strong", null, `${ticked} of ${count(plan.files.length, "file")} will change`), h("span", { class: "faint" }, "− as it is now, + as it will be"), layoutSwitch()),
    h(Files, { files: plan.files, optionsOf: controlsFor(choice, request.action === "adopt") }));
}
