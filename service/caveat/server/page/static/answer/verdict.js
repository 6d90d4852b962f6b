// The verdict in one sentence, and the promise behind it.

import { el } from "../dom.js";
import { exact, labels, listed, number, numbersBetween, percent, probability, withUnit } from "../format.js";
import { titleOf } from "../promises.js";

const COVERAGE = {
  classification: (share) => `For familiar inputs, the set of labels holds the true one ${share} of the time.`,
  regression: (share) => `For familiar inputs, the interval holds the true value ${share} of the time.`,
  multi_regression: (share) => `For familiar inputs, the intervals all hold their true values ${share} of the time.`,
  depth: (share) => `In familiar photos, the intervals hold the true depth for ${share} of the pixels.`,
};

const margin = ({ targets: [{ unit }] }, tolerance) =>
  typeof tolerance === "string" ? exact(tolerance) : withUnit(number(tolerance, 6), unit);

const byLabel = (limits, words) => Object.entries(limits).filter(([, limit]) => limit < 1).map(([label, limit]) => words(labels([label]), percent(limit)));

function errorPromises(model, { max_error: limit, tolerance }) {
  if (typeof limit !== "number") return byLabel(limit ?? {}, (label, most) => `At most ${most} of the answers accepted as ${label} are wrong.`);
  const wrong = tolerance ? `miss by more than ${margin(model, tolerance)}${model.task === "depth" ? " on average" : ""}` : "are wrong";
  return [`At most ${percent(limit)} of the accepted answers ${wrong}.`];
}

function missedPromises({ max_missed: limit }) {
  const words = (whose, most) => `At most ${most} of the cases of ${whose} are accepted as another label.`;
  return typeof limit === "number" ? (limit < 1 ? [words("each label", percent(limit))] : []) : byLabel(limit ?? {}, words);
}

function promise(model, response) {
  const limits = [...errorPromises(model, response), ...missedPromises(response)];
  const promised = limits.length > 3 ? "Each label keeps the limits that you set." : limits.join(" ") || COVERAGE[model.task]?.(percent(response.confidence));
  return [promised, model.by && ` It is calibrated by ${model.by.feature}.`];
}

/** The prediction, and whether the costs made it so. */
function chosen({ prediction, probabilities, prediction_set: [likeliest] }) {
  const cheaper = probabilities[prediction] < probabilities[likeliest];
  return labels([prediction]) + (cheaper ? ` at these costs, though ${labels([likeliest])} is likelier` : "");
}

function accepted(model, { max_error: limit, tolerance, results: [result] }) {
  if (model.task === "classification") return `the answer is ${chosen(result)}.`;
  if (model.task === "judge") return `the chance that ${labels([result.prediction])} is right is ${probability(result.probability_right)}.`;
  if (model.task !== "regression")
    return `this ${model.task === "depth" ? "photo" : "row"} is like those that the model learned from.`;
  const [{ name, unit }] = model.targets;
  const { lower, upper } = result.interval;
  const format = numbersBetween(lower, upper);
  return limit
    ? `expect ${name} to be ${withUnit(format(result.prediction), unit)}, give or take ${margin(model, tolerance)}.`
    : `expect ${name} between ${format(lower)} and ${withUnit(format(upper), unit)}.`;
}

function ambiguous(model, { confidence, max_error: limit, label_shares: limitedByLabel, tolerance, results: [result] }) {
  const limits = limitedByLabel ? "these limits" : limit && `an error limit of ${percent(limit)}`;
  if (model.task === "judge")
    return result.prediction
      ? `the chance that ${labels([result.prediction])} is right, ${probability(result.probability_right)}, is too low for ${limits}.`
      : "the outside model gave no answer.";
  if (model.task === "depth") return `this photo is familiar, but the model is not sure enough that its depths are within ${margin(model, tolerance)}.`;
  if (model.task === "regression") {
    const within = `within ${margin(model, tolerance)}`;
    return `this row is familiar, but the model is not sure enough that its ${model.targets[0].name} is ${within}.`;
  }
  const { prediction, probabilities, prediction_set: set } = result;
  const [first, ...others] = set;
  const share = (label) => `(${probability(probabilities[label])})`;
  const cheaper = probabilities[prediction] < probabilities[first];
  if (limits || !others.length) {
    const guess = `${labels([prediction])} ${share(prediction)}${cheaper ? " at these costs" : ""}`;
    return `the model would say ${guess}, but is not sure enough ${limits ? `for ${limits}` : "to accept it"}.`;
  }
  const costs = cheaper ? ` At these costs it says ${labels([prediction])}.` : "";
  // A set also grows with the confidence, around a label of which the model is all but sure.
  if (others.every((label) => probabilities[label] >= probabilities[first] / 2))
    return `the model is torn between ${labels(set)}.${costs}`;
  const rest = `${labels(others)} cannot be ruled out${costs ? "" : ` at ${percent(confidence)} confidence`}`;
  return `${labels([first])} is the likeliest ${share(first)}, but ${rest}.${costs}`;
}

const brokenWords = (titles) => [
  `Recent truths show a broken promise: ${listed(titles.map((title) => title.toLowerCase()))}. `,
  el("a", { href: "status" }, "See the status page."),
];

export function verdictView(model, response, broken) {
  const [{ verdict, truncated, suspended }] = response.results;
  const guarding = (response.suspended ?? []).map(titleOf);
  const failing = [...new Set([...guarding, ...broken])];
  const backing = () => (failing.length ? brokenWords(failing) : promise(model, response));
  const [advice, reason, small] = {
    accept: () => [broken.length ? "Take care" : "Trust it", accepted(model, response), backing()],
    ambiguous: () => [
      "Ask a person",
      suspended ? "the model would accept this, but acceptance is suspended until its promise holds again." : ambiguous(model, response),
      backing(),
    ],
    unfamiliar: () => [
      "Do not trust it",
      "this is unlike anything that the model has seen.",
      "No promise holds for its guess. Far from its training data, a model can be sure and wrong.",
    ],
  }[verdict]();
  return [
    el("p", { class: "sentence" }, el("b", {}, `${advice}: `), reason),
    el("code", {}, verdict),
    el("p", { class: "promise" }, truncated && el("b", {}, "The model read only the start of this text. "), ...[small].flat()),
  ];
}
