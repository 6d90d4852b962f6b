// The gauges behind a verdict.

import { along, card, el, hint } from "../dom.js";
import { fixed, number, percent, withUnit } from "../format.js";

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

export function oodGauge({ false_alarm_rate: rate, results: [{ ood_p_value: p }] }) {
  // On a square-root scale, which leaves room to see the small values that decide the verdict.
  const marks = [bar(Math.sqrt(rate), "alarm"), el("i", { class: "dot", style: { left: along(Math.sqrt(p)) } })];
  const share = `${number(100 * p, 2)}%`;
  const meaning = `About ${share} of familiar inputs look at least this strange. The red zone, ${percent(rate)} or less, is called unfamiliar.`;
  return gauge("OOD check", "ood_p_value", number(p, 2), marks, meaning);
}

export const shareGauge = (title, field, share, meaning) =>
  gauge(title, field, share < 0.01 ? `<${fixed(0.01, 2)}` : fixed(share, 2), bar(share), meaning);

export const vacuityGauge = (vacuity, meaning) => shareGauge("Lack of evidence", "vacuity", vacuity, meaning);

export const doubtGauges = (response) =>
  card(
    "Why",
    el(
      "div",
      { class: "pair" },
      oodGauge(response),
      vacuityGauge(response.results[0].vacuity, "The share of the doubt that comes from gaps in knowledge, not noise."),
    ),
  );

export function varianceGauges(aleatoric, epistemic, unit) {
  const squared = unit && (/^\p{L}+$/u.test(unit) ? `${unit}²` : `(${unit})²`);
  const one = (title, field, value, meaning) =>
    gauge(title, field, withUnit(number(value), squared), bar(value / (aleatoric + epistemic)), meaning);
  return el(
    "div",
    { class: "pair" },
    one("Noise", "aleatoric_variance", aleatoric, "Inputs like this one vary this much. More data would not help."),
    one("Gaps in knowledge", "epistemic_variance", epistemic, "More training data like this input would shrink it."),
  );
}
