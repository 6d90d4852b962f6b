// The answer's side of the page: an answer, or why there is none.

import { byId, card, el } from "../dom.js";
import { clearError } from "../banners.js";
import { classificationView } from "./classification.js";
import { depthView } from "./depth.js";
import { judgeView } from "./judge.js";
import { regressionView } from "./regression.js";
import { sharesCard } from "./shares.js";
import { verdictView } from "./verdict.js";

export const TASKS = {
  classification: { gives: "label", view: classificationView },
  judge: { gives: "right or wrong", view: judgeView },
  regression: { gives: "number", view: regressionView },
  multi_regression: { gives: "numbers", view: regressionView },
  depth: { gives: "depth map", view: depthView },
};

export function clearOutcome() {
  clearError();
  for (const id of ["verdict", "answer", "about"]) byId(id).replaceChildren();
}

function reasonsCard({ results: [{ reasons }] }, { goTo }) {
  const item = ({ feature, message }) =>
    el("li", {}, el("button", { type: "button", onclick: () => goTo(feature) }, feature), ": ", message);
  return reasons?.length > 0 && card("What is unfamiliar", el("ul", { class: "reasons" }, reasons.map(item)));
}

/** `broken` has the titles of the promises that the live audit has found broken. */
export function showVerdict(model, response, broken) {
  const [{ verdict }] = response.results;
  byId("outcome").dataset.verdict = verdict === "accept" && broken.length ? "ambiguous" : verdict;
  byId("verdict").replaceChildren(...verdictView(model, response, broken));
}

export function showAnswer(model, response, given) {
  clearError();
  const cards = [reasonsCard(response, given), sharesCard(response), ...TASKS[model.task].view(model, response, given)];
  byId("answer").replaceChildren(...cards.filter(Boolean));
  byId("about").textContent = `${model.name}, version ${response.version}, ${model.method}. ${model.credit}`;
}

/** On a phone the answer is below the input, and off the screen. */
export function reveal() {
  const wrong = document.querySelector('[aria-invalid="true"]');
  if (wrong) wrong.focus();
  else (byId("answer").firstChild ?? byId("error")).scrollIntoView({ block: "nearest" });
}
