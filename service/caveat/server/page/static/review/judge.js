// A judge's truth: whether the outside model's answer is right, or what it should have been.

import { el, hint } from "../dom.js";
import { probability } from "../format.js";
import { keyCap } from "./labels.js";

export function rightOrWrong({ input: { features }, labels }, answer) {
  const { name } = features.find(({ type }) => type === "answer");
  const [given, said] = [el("p", { class: "recorded judged", dir: "auto" }), hint()];
  const button = (key, title, right) =>
    el(
      "button",
      { type: "button", class: right ? "sure" : "blank", "aria-keyshortcuts": key, onclick: () => answer({ right }) },
      keyCap(key),
      title,
    );
  const buttons = [button("r", "Right", true), button("w", "Wrong", false)];
  const truth = el("input", {
    type: "text",
    "aria-label": "The true answer",
    placeholder: "Or type the true answer, and Enter",
    list: "known-answers",
    autocomplete: "off",
    autocapitalize: "none",
  });
  const known = el("datalist", { id: "known-answers" }, labels.map((value) => el("option", { value })));
  function onsubmit(event) {
    event.preventDefault();
    if (truth.value.trim()) answer({ truth: truth.value.trim() }, true);
  }
  return {
    nodes: [
      el("h2", {}, "Is this answer right?"),
      el("form", { onsubmit }, given, el("div", { class: "verdicts" }, buttons), truth, known, said),
    ],
    show({ input, result }) {
      const text = String(input?.[name] ?? result?.prediction ?? "").trim();
      given.replaceChildren(text || hint(input || result ? "It gave no answer." : "The record has not kept the answer."));
      said.textContent = result ? `The judge gave it a chance of ${probability(result.probability_right)}.` : "";
      truth.blur(); // So that R and W answer again.
    },
    buttonFor: (key) => document.activeElement !== truth && buttons.find((each) => each.ariaKeyShortcuts === key.toLowerCase()),
  };
}
