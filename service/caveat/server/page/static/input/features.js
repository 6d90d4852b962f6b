// A field for each type of feature. `usual` is a value that the model knows, and `far` one that it does not.

import { el } from "../dom.js";
import { exact } from "../format.js";
import { Mistake, field } from "./field.js";
import { numberInput } from "./numbers.js";
import { textParts } from "./text.js";

const UNSEEN = "(a new one)";
// The characters that a list shows, in half of the form's width and in all of it.
const [HALF_WIDTH, FULL_WIDTH] = [11, 26];
// And those of a name that fits the half.
const SHORT_NAME = 20;
const DAY_SECONDS = 86400;

let lists = 0;

const rounded = (value) => Number(value.toPrecision(6));

const noteOf = (text, { missing }) => [text, missing && "may be empty"].filter(Boolean).join("; ");

function numberParts(feature) {
  const { mean, minimum, maximum, score } = feature;
  const range = `${exact(rounded(minimum))} to ${exact(rounded(maximum))}`;
  return {
    ...numberInput({ signed: minimum < 0 }),
    note: () => noteOf(`${score ? `the ${score} from your own model; ` : ""}seen: ${range}`, feature),
    doubt: (value) => (value < minimum || value > maximum) && `outside what training saw: ${range}`,
    usual: rounded(mean),
    far: score ? undefined : rounded(maximum + 10 * (maximum - minimum || 1)),
  };
}

function choiceParts(feature, choices) {
  const values = feature.missing ? [...choices, null] : choices;
  const texts = values.map((value) => String(value ?? "(missing)"));
  const control = el(
    "select",
    {},
    texts.map((text) => el("option", {}, text)),
  );
  // The model takes another letter case or spacing for the same category, so an example may hold one.
  const spelling = (value) => value !== null && String(value).trim().replace(/\s+/g, " ").toLowerCase();
  const place = (value) => values.findIndex((each) => spelling(each) === spelling(value));
  return {
    control,
    wide: texts.some((text) => text.length > HALF_WIDTH),
    note: (value) => value?.length > FULL_WIDTH && value,
    usual: choices[0],
    write: (value) => (control.selectedIndex = Math.max(place(value), 0)),
    read: () => values[control.selectedIndex],
  };
}

const categoryParts = (feature) => ({
  ...choiceParts(feature, [...feature.categories, ...feature.rare, UNSEEN]),
  doubt: (value) => value === UNSEEN && "a category that training never saw",
  far: UNSEEN,
});

function dateParts(feature) {
  // Times that span less than a day have no daily cycle, and differ in nothing but the time.
  const timed = feature.cycles.includes("day") || feature.scale < DAY_SECONDS;
  const control = el("input", timed ? { type: "datetime-local", step: "any" } : { type: "date" });
  const length = !timed ? 10 : feature.scale < 60 ? 23 : 19; // Of ISO text to the day, millisecond or second.
  // The model reads a time with no zone as UTC, where JavaScript would take the browser's zone.
  const inUTC = (text) => new Date(/^[^:]*:[\d:.]*$/.test(text) ? `${text}Z` : text).toJSON();
  const date = (seconds) => new Date(1000 * seconds).toISOString();
  return {
    control,
    wide: timed,
    note: () => noteOf(timed && "UTC", feature),
    usual: date(feature.mean),
    far: date(feature.mean + Math.min(30 * feature.scale, 3e10)),
    write: (value) => (control.value = (value && inUTC(value))?.slice(0, length) ?? ""),
    read() {
      if (control.validity.badInput) throw new Mistake(`is not a whole ${timed ? "date and time" : "date"}`);
      return control.value || null;
    },
  };
}

/** Sent as it is typed, since the service reads an outside model's output as it comes. */
function wordParts(note, suggestions = []) {
  const known = el("datalist", { id: `known-${++lists}` }, suggestions.map((value) => el("option", { value })));
  const control = el("input", { type: "text", list: known.id, autocomplete: "off", autocapitalize: "none" }, known);
  return {
    control,
    note: () => note,
    usual: suggestions[0],
    write: (value) => (control.value = value ?? ""),
    read: () => control.value.trim() || null,
  };
}

const PARTS = {
  text: () => ({ ...textParts(4), note: () => "Shift+Enter starts a line; may be empty" }),
  answer: (_, { labels }) => ({ ...wordParts("what the outside model said", labels), wide: true }),
  confidence: () => ({ ...wordParts("as that model stated it, such as 0.9, 90% or high"), wide: true }),
  number: numberParts,
  category: categoryParts,
  boolean: (feature) => choiceParts(feature, [true, false]),
  date: dateParts,
};

export function featureField(feature, model) {
  const parts = PARTS[feature.type](feature, model);
  return field({ ...parts, name: feature.name, type: feature.type, wide: parts.wide || feature.name.length > SHORT_NAME });
}
