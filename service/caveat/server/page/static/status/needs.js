// What a model needs of a person, and what they should do about it.

import { el } from "../dom.js";
import { count, listed, sentence, shellWord } from "../format.js";
import { figures, partName, standings } from "../promises.js";

const MOST_PARTS = 3;

export const reviewLink = (model, queue, text) =>
  el("a", { href: `review#${new URLSearchParams({ model, queue })}` }, text);

const command = (...words) => el("code", { class: "command" }, ["caveat", ...words].map(shellWord).join(" "));

function brokenFacts(promise) {
  const parts = promise.parts.filter(({ status }) => status === "broken");
  const lines = parts.slice(0, MOST_PARTS).map((part) => `${promise.title} for ${partName(part)}: ${figures(promise, part)}.`);
  const whole = !parts.length && `${promise.title}: ${figures(promise, promise)}.`;
  return [whole, ...lines, parts.length > MOST_PARTS && `${count(parts.length - MOST_PARTS, "more part is", "more parts are")} broken.`];
}

function broken(name, history) {
  const { bundle, promises, review, versions, held, repair_waits: waits } = history;
  const all = standings(history).filter(({ status }) => status === "broken");
  if (!all.length) return;
  const suspended = promises.suspended?.length > 0;
  const guarded = all.some((each) => ["accepted_error", "missed"].includes(each.name));
  const label = review.audit > 0 && [reviewLink(name, "audit", `Label ${count(review.audit, "audited answer")}`), ", since a repair is made from those truths."];
  const repair = held.length
    ? "Decide on the held version, below."
    : waits
      ? `The repairer has made no repair. ${sentence(waits)}`
      : ["Unless a repairer is running, repair the model: ", command("repair", bundle, "--record", "RECORD")];
  return {
    urgent: true,
    title: sentence(`${listed(all.map(({ title }) => title.toLowerCase()))}: ${all.length > 1 ? "the promises are" : "the promise is"} broken`),
    facts: [
      suspended
        ? el("b", {}, "Acceptance is suspended: the answers at risk go to a person.")
        : guarded && el("b", {}, "Answers are still being accepted."),
      ...all.flatMap(brokenFacts),
    ],
    steps: [repair, label, versions.length > 1 && ["If it began with the last version, go back: ", command("rollback", bundle)]],
  };
}

const heldVersion = ({ bundle }, { version, cause, reason }) => ({
  title: `${cause === "repair" ? "A repair" : "A new model"} is held. The old version still serves.`,
  facts: [sentence(reason)],
  steps: [
    ["To put it in service anyway: ", command("promote", version, bundle, "--force")],
    ["To discard it: ", command("versions", bundle, "--discard", version)],
  ],
});

const doubtful = (name, { review }) =>
  review?.doubtful > 0 && {
    title: `${count(review.doubtful, "doubtful truth waits", "doubtful truths wait")} for a person.`,
    facts: ["A truth that is far outside all that the model has known, or that contradicts a reviewer, is not used until it is confirmed."],
    steps: [reviewLink(name, "doubtful", "Confirm or correct on the review page")],
  };

function unchecked(name, history) {
  const all = standings(history);
  // The truths show a break, but the answers that have one are no fair sample.
  const suspect = all.some((promise) => [promise, ...promise.parts].some((each) => each.status === "unknown" && each.since_break));
  if (!history.review?.audit || !(suspect || all.every(({ status }) => status === "unknown"))) return;
  return {
    title: suspect ? "A promise may be broken, and more truths are needed to tell." : "No promise can be checked yet.",
    facts: history.promises.warnings.map(sentence),
    steps: [[reviewLink(name, "audit", `Label ${count(history.review.audit, "audited answer")}`), ", or send their truths to ", el("code", {}, "POST /feedback"), "."]],
  };
}

export function needsOf({ model: { name }, history, failure }) {
  const needs = failure
    ? [{ urgent: true, title: "Its status cannot be read.", facts: [sentence(failure)], steps: ["Look for the cause in the service's log."] }]
    : [broken(name, history), ...history.held.map((entry) => heldVersion(history, entry)), doubtful(name, history), unchecked(name, history)];
  return needs.filter(Boolean).map((need) => ({ model: name, urgent: false, ...need }));
}
