// An item: why it waits, and the input as it was recorded.

import { el, hint } from "../dom.js";
import { exact, moment } from "../format.js";
import { picture } from "../input/photo.js";
import { truthInWords } from "./progress.js";

const WHY = {
  doubtful: ["Doubtful", "a truth was sent that needs a second look. Confirm it, or give the right one."],
  audit: ["Audit", "picked at random. The model's answer is shown after yours."],
  ambiguous: ["Ambiguous", "the model is not sure enough."],
  unfamiliar: ["Unfamiliar", "unlike anything that the model has seen, so its guess may be far off."],
};

// The characters that fit one column.
const NARROW = 14;

const width = (text = "") => (text.length > 3 * NARROW ? "widest" : text.length > NARROW && "wide");

const cell = (value) => (typeof value === "number" ? exact(value) : String(value ?? ""));

/** Texts come first, and then the features that make the row unfamiliar, the weightiest at the top. */
function row({ features }, input, result) {
  const values = new Map(Object.entries(input).map(([name, value]) => [name, cell(value)]));
  const reasons = Map.groupBy(result?.reasons ?? [], ({ feature }) => feature);
  // An audited row comes without a model's own scores or confidence.
  const asked = features.filter(({ score, type }) => result || !(score || type === "confidence")).map(({ name }) => name);
  const typed = (type) => features.filter((each) => each.type === type).map(({ name }) => name);
  const names = new Set([...typed("text"), ...reasons.keys(), ...asked, ...values.keys()]);
  names.delete(typed("answer")[0]); // It stands beside the buttons that judge it.
  const entry = (name) =>
    el(
      "div",
      { class: width(values.get(name)), "data-mark": reasons.has(name) && "strange" },
      el("dt", {}, name),
      el("dd", { class: typed("text").includes(name) ? "recorded text" : "recorded" }, values.get(name) || hint("missing")),
      (reasons.get(name) ?? []).map(({ message }) => el("dd", { class: "hint" }, message)),
    );
  return el("dl", { class: "row" }, [...names].map(entry));
}

const INPUTS = {
  table: row,
  image: (_, { image }) => el("div", { class: "photo" }, picture(image, "The image to review")),
  text: (_, { text }) => el("p", { class: "recorded text", dir: "auto" }, text),
};

function contextView(context) {
  const entry = ([name, value]) =>
    el("div", { class: width(cell(value)) }, el("dt", {}, name), el("dd", { class: "recorded" }, cell(value)));
  const entries = Object.entries(context ?? {}).map(entry);
  return entries.length > 0 && el("div", { class: "context" }, el("h3", {}, "Context, which the model did not see"), el("dl", { class: "row" }, entries));
}

/** Enough to know an item again in a list. */
export function summary({ input: { kind, features = [] } }, { id, reference, input }) {
  const named = reference && el("bdi", { class: "hint" }, reference);
  if (!input) return named || id;
  if (kind === "image") return [picture(input.image, ""), named];
  const texts = features.filter(({ type }) => type === "text").map(({ name }) => name);
  const cells = Object.entries(input).filter(([name, value]) => value !== null && !texts.includes(name));
  const parts = kind === "text" ? [input.text] : [...texts.map((name) => input[name]), ...cells.map(([name, value]) => `${name} ${cell(value)}`)];
  return [named, el("span", { dir: "auto" }, parts.filter(Boolean).join(" · ").slice(0, 300))];
}

export function itemView(model, item) {
  const { id, time, reference, queue, input, context, result, changing } = item;
  const [title, why] = changing ? ["Your label", `you gave ${truthInWords(model, item)}. A new answer replaces it.`] : WHY[queue];
  const standing = item.doubtful && (item.foreign || item.truth !== null) && ` Until then, ${truthInWords(model, item)} stands.`;
  return [
    el("p", { class: "why", "data-verdict": changing ? "audit" : queue }, el("b", {}, `${title}: `), why, standing),
    input
      ? INPUTS[model.input.kind](model.input, input, result)
      : el("p", { class: "unseen" }, `The record has not kept this input. Look it up by its ${reference ? "reference" : "id"}.`),
    result?.truncated && hint("The model read only the start of this text."),
    contextView(context),
    hint(reference && el("b", {}, "Reference ", el("bdi", {}, reference), " · "), `${moment(time)} · `, el("code", {}, id)),
  ].filter(Boolean);
}
