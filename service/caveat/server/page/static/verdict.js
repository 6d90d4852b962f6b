// What every task shares: the verdict in one sentence, and the gauges behind it.

import { along, el, hint } from "./dom.js";
import { labels, number, numbersBetween, percent, withUnit } from "./format.js";

function trusted(model, { prediction, interval }) {
  if (model.task === "classification") return `the answer is ${labels([prediction])}.`;
  if (model.task !== "regression")
    return `this ${model.task === "depth" ? "photo" : "row"} is like those that the model learned from.`;
  const [{ name, unit }] = model.targets;
  const format = numbersBetween(interval.lower, interval.upper);
  return `expect ${name} between ${format(interval.lower)} and ${withUnit(format(interval.upper), unit)}.`;
}

const PROMISES = {
  classification: (share) => `For familiar inputs, the set of labels holds the true one ${share} of the time.`,
  regression: (share) => `For familiar inputs, the interval holds the true value ${share} of the time.`,
  multi_regression: (share) => `For familiar inputs, the intervals all hold their true values ${share} of the time.`,
  depth: (share) => `In familiar photos, the intervals hold the true depth for ${share} of the pixels.`,
};

export function verdictView(model, { confidence, results: [result] }) {
  const promise = PROMISES[model.task](percent(confidence));
  const [advice, reason, small] = {
    accept: () => ["Trust it", trusted(model, result), promise],
    ambiguous: () => ["Ask a person", `the model is torn between ${labels(result.prediction_set)}.`, promise],
    unfamiliar: () => [
      "Do not trust it",
      "this is unlike anything that the model has seen.",
      "Its guess is below, but no promise holds for it. Far from its training data, a model can be sure and wrong.",
    ],
  }[result.verdict]();
  return [
    el("p", { class: "sentence" }, el("b", {}, `${advice}: `), reason),
    el("code", {}, result.verdict),
    el("p", { class: "promise" }, small),
  ];
}

/** A plain name, the field's name in the API, its value, a track, and what it means. */
export function gauge(title, field, value, marks, meaning) {
  return el(
    "div",
    { class: "gauge" },
    el("h3", {}, title, " ", el("code", {}, field)),
    el("b", {}, value),
    el("div", { class: "track" }, marks),
    hint(meaning),
  );
}

export const bar = (share, kind = "") => el("i", { class: `fill ${kind}`, style: { width: along(share) } });

export function familiarityGauge({ false_alarm_rate: rate, results: [{ ood_p_value: p }] }) {
  // On a square-root scale, which leaves room to see the small values that decide the verdict.
  const marks = [bar(Math.sqrt(rate), "alarm"), el("i", { class: "dot", style: { left: along(Math.sqrt(p)) } })];
  const share = `${number(100 * p, 2)}%`;
  const meaning = `About ${share} of familiar inputs look at least this strange. The alarm sounds in the red zone, at ${percent(rate)} or less.`;
  return gauge("Familiarity", "ood_p_value", number(p, 2), marks, meaning);
}

export const shareGauge = (title, field, share, meaning) =>
  gauge(title, field, share < 0.01 ? "<0.01" : share.toFixed(2), bar(share), meaning);

export const vacuityGauge = (vacuity, meaning) => shareGauge("Lack of evidence", "vacuity", vacuity, meaning);
