// What this reviewer has labelled, with a way to change any one.

import { byId, el, hint } from "../dom.js";
import { moment } from "../format.js";
import { summary } from "./item.js";
import { truthInWords } from "./progress.js";

let drawn;

export function showLabelled({ model, labelled, older }, change, more) {
  if (labelled === drawn) return; // Buttons that are made anew lose the keyboard's focus.
  drawn = labelled;
  const row = (item) =>
    el(
      "li",
      {},
      el("div", { class: "summary" }, summary(model, item)),
      el("b", {}, truthInWords(model, item)),
      el("time", { class: "hint" }, moment(item.labelled_at)),
      el("button", { type: "button", onclick: () => change(item) }, "Change"),
    );
  byId("labelled-list").replaceChildren(
    labelled.length ? el("ol", {}, labelled.map(row)) : hint("You have labelled nothing of this model under this name."),
    older ? el("button", { type: "button", onclick: more }, "Show earlier ones") : "",
  );
}
