// A judge's answer: how likely the outside model's answer is to be right.

import { card, el, hint } from "../dom.js";
import { labels, probability } from "../format.js";
import { bar, gauge, oodGauge } from "./gauges.js";

export function judgeView(model, response) {
  const [{ prediction, probability_right: chance, ood }] = response.results;
  const meaning = ood
    ? "A guess with no promise, since the input is unfamiliar."
    : "Learned from earlier answers and their truths. It is not the confidence that the outside model stated.";
  return [
    card(
      prediction ? `Is ${labels([prediction])} right?` : "The outside model gave no answer",
      el("div", { class: "pair" }, gauge("Chance that it is right", "probability_right", probability(chance), bar(chance), meaning), oodGauge(response)),
      hint("A judge never changes the answer. It says whether you can use it unseen."),
    ),
  ];
}
