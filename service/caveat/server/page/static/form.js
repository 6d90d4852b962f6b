// A table model's input: a form made from its schema. An empty field is a missing value.

import { el } from "./dom.js";
import { number } from "./format.js";

const UNSEEN = "(a category never seen in training)";

function numberField(feature) {
  const control = el("input", { type: "number", step: "any" });
  return {
    control,
    note: `seen: ${number(feature.minimum, 6)} to ${number(feature.maximum, 6)}`,
    usual: Number(feature.mean.toPrecision(6)),
    far: Number((feature.maximum + 10 * (feature.maximum - feature.minimum || 1)).toPrecision(6)),
    write: (value) => (control.value = value ?? ""),
    read: () => (control.value === "" ? null : control.valueAsNumber),
  };
}

function choiceField(feature, choices) {
  const values = feature.missing ? [...choices, null] : choices;
  const control = el(
    "select",
    {},
    values.map((value) => el("option", {}, String(value ?? "(missing)"))),
  );
  // The model takes another letter case or spacing for the same category, so an example may hold one.
  const spelling = (value) => value !== null && String(value).trim().replace(/\s+/g, " ").toLowerCase();
  const place = (value) => values.findIndex((each) => spelling(each) === spelling(value));
  return {
    control,
    usual: choices[0],
    write: (value) => (control.selectedIndex = Math.max(place(value), 0)),
    read: () => values[control.selectedIndex],
  };
}

function dateField(feature) {
  const timed = feature.cycles.includes("day");
  const control = el("input", timed ? { type: "datetime-local", step: "any" } : { type: "date" });
  // The model reads a time with no zone as UTC, where JavaScript would take the browser's zone.
  const inUTC = (text) => new Date(/^[^:]*:[\d:.]*$/.test(text) ? `${text}Z` : text).toJSON();
  const date = (seconds) => new Date(1000 * seconds).toISOString();
  return {
    control,
    note: timed && "UTC",
    usual: date(feature.mean),
    far: date(feature.mean + Math.min(30 * feature.scale, 3e10)),
    write: (value) => (control.value = (value && inUTC(value))?.slice(0, timed ? 19 : 10) ?? ""),
    read: () => control.value || null,
  };
}

const FIELDS = {
  number: numberField,
  category: (feature) => ({ ...choiceField(feature, [...feature.categories, ...feature.rare, UNSEEN]), far: UNSEEN }),
  boolean: (feature) => choiceField(feature, [true, false]),
  date: dateField,
};

export function rowForm(model, changed) {
  const fields = model.input.features.map((feature) => ({ ...feature, ...FIELDS[feature.type](feature) }));
  const example = new Map(Object.entries(model.example?.inputs[0] ?? {}));
  const fillIn = (strange) => {
    for (const field of fields) {
      field.write(field === strange ? field.far : example.has(field.name) ? example.get(field.name) : field.usual);
    }
  };
  const preset = (title, strange) => {
    const onclick = () => {
      fillIn(strange);
      changed({ reveal: true });
    };
    return el("button", { type: "button", onclick }, title);
  };
  const submit = (event) => {
    event.preventDefault();
    if (node.reportValidity()) changed({ reveal: event.type === "submit" });
  };
  const stretched = fields.find((field) => field.far !== undefined);
  const node = el(
    "form",
    { onsubmit: submit, onchange: submit },
    el("div", { class: "presets" }, preset("Example"), stretched && preset("Something strange", stretched)),
    el("div", { class: "fields" }, fields.map(labelled)),
    el("button", { class: "primary" }, "Predict"),
  );
  fillIn();
  return {
    node,
    read: () => ({ input: Object.fromEntries(fields.map((field) => [field.name, field.read()])) }),
    blame(name) {
      for (const field of fields) field.control.setAttribute("aria-invalid", field.name === name);
    },
  };
}

function labelled({ name, control, note, missing }, at) {
  const notes = [note, missing && control.tagName === "INPUT" && "may be empty"];
  control.id = `feature-${at}`;
  control.setAttribute("aria-describedby", `note-${at}`);
  return el(
    "div",
    { class: control.type === "datetime-local" && "wide" },
    el("label", { for: control.id }, name),
    control,
    el("p", { id: `note-${at}`, class: "hint" }, notes.filter(Boolean).join("; ")),
  );
}
