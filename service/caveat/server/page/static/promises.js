// The promises in words.

import { count, fixed, percent } from "./format.js";

const PROMISES = {
  coverage: { title: "Coverage", meaning: "Intervals or sets that hold the truth", floor: true },
  false_alarms: { title: "False alarms", meaning: "Familiar inputs that are flagged" },
  accepted_error: { title: "Accepted error", meaning: "Accepted answers that are wrong" },
  missed: { title: "Missed cases", meaning: "A label's cases accepted as another" },
};

export const titleOf = (name) => PROMISES[name]?.title ?? name;

export const share = (value) => `${fixed(100 * value, 1)}%`;

/** Each promise that the model makes, or that has a figure. */
export function standings({ promises } = {}) {
  return Object.entries(PROMISES)
    .map(([name, about]) => ({ name, ...about, parts: [], ...promises?.[name] }))
    .filter(({ promised, observed, parts }) => (promised ?? observed) != null || parts.length);
}

export const partName = ({ label, segment }) =>
  [label != null && `label “${label}”`, segment != null && `segment “${segment}”`].filter(Boolean).join(", ");

export const promisedWords = ({ floor }, { promised }) =>
  promised == null ? "no limit is set" : `promised: at ${floor ? "least" : "most"} ${percent(promised)}`;

/** Of a promise or one of its parts, from where its break began. */
export function figures(promise, part) {
  const { observed, examples } = part.since_break ?? part;
  if (observed == null) return promisedWords(promise, part);
  return `${share(observed)} in ${part.since_break ? "the last " : ""}${count(examples, "truth")} (${promisedWords(promise, part)})`;
}
