// A row or a text: a form made from the model's schema. In a row, an empty field is a missing value.

import { el } from "../dom.js";
import { featureField } from "./features.js";
import { readAll } from "./field.js";
import { textField } from "./text.js";

export function inputForm(model, changed) {
  const fields = model.input.kind === "text" ? [textField(model.input)] : model.input.features.map((feature) => featureField(feature, model));
  const example = new Map(Object.entries(model.example.inputs[0]));
  const fillIn = () => fields.forEach(({ name, usual, write }) => write(example.has(name) ? example.get(name) : usual));
  const preset = (title, change) => {
    const onclick = () => {
      change();
      changed({ reveal: true });
    };
    return el("button", { type: "button", onclick }, title);
  };
  const submit = (event) => {
    event.preventDefault();
    // Enter in a field must not scroll away from it.
    changed({ reveal: event.type === "submit" && !document.activeElement.matches("input, textarea") });
  };
  const stretched = fields.find((field) => field.far !== undefined);
  const strange = stretched && preset("Something strange", () => stretched.write(stretched.far));
  const nodes = fields.map(({ node }) => node);
  const named = (name) => fields.find((field) => field.name === name);
  fillIn();
  return {
    node: el(
      "form",
      { novalidate: true, onsubmit: submit, onchange: submit },
      el("div", { class: "presets" }, preset("Example", fillIn), strange),
      el("div", { class: "fields" }, nodes),
      el("button", { class: "primary" }, "Predict"),
    ),
    fields,
    read: () => ({ input: readAll(fields), goTo: (name) => named(name).control.focus() }),
    mark: (name, kind, text) => named(name)?.mark(kind, text),
  };
}
