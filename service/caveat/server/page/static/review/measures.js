// A truth that is measured: a number for each target, or a depth map.

import { el, hint } from "../dom.js";
import { number, numbersBetween, withUnit } from "../format.js";
import { field } from "../input/field.js";
import { fileChooser, toBase64 } from "../input/files.js";
import { numberInput } from "../input/numbers.js";
import { keyCap } from "./labels.js";

function guess({ task }, target, { prediction, interval }) {
  const own = (value) => (task === "regression" ? value : value[target.name]);
  const [middle, lower, upper] = [prediction, interval.lower, interval.upper].map(own);
  if (middle === undefined) return ""; // An earlier version had other targets.
  const format = numbersBetween(lower, upper);
  return `The model said ${withUnit(format(middle), target.unit)}, between ${format(lower)} and ${format(upper)}.`;
}

/** No key takes the model's own number, which is no truth. */
export function numberForm(model, answer) {
  const several = model.task !== "regression";
  let result;
  const fields = model.targets.map((target) =>
    field({
      name: target.name,
      title: target.unit ? `${target.name} (${target.unit})` : target.name,
      note: () => result && guess(model, target, result),
      ...numberInput({ signed: true }),
    }),
  );
  function onsubmit(event) {
    event.preventDefault();
    const values = fields.map(({ peek }) => peek());
    const at = fields.findIndex(({ control }) => control === document.activeElement);
    const next = fields[values.indexOf(undefined)] ?? fields.find((_, place) => at >= 0 && place > at && values[place] === null);
    if (next || values.every((value) => value === null)) return (next ?? fields[0]).control.focus();
    answer({ truth: several ? Object.fromEntries(fields.map(({ name }, place) => [name, values[place]])) : values[0] }, true);
    fields[0].control.focus();
  }
  const form = el(
    "form",
    { novalidate: true, onsubmit },
    fields.map(({ node }) => node),
    several && hint("Leave empty what you do not know."),
    el("button", { class: "primary" }, keyCap("Enter"), "Save"),
  );
  return {
    nodes: [el("h2", {}, several ? "What are the true values?" : "What is the true value?"), form],
    field: fields[0].control,
    show(item) {
      result = item.result;
      fields.forEach(({ peek }) => peek());
    },
  };
}

export function mapPicker(model, answer) {
  const take = async (file) => answer({ truth: { image: await toBase64(file) } });
  const said = hint();
  return {
    nodes: [
      el("h2", {}, "Do you have its depth map?"),
      el("p", {}, "Depth cannot be judged by eye. Without a measured map, mark the photo as foreign if it is, or skip it."),
      el(
        "label",
        { class: "drop" },
        el("span", {}, el("b", {}, "Choose a depth map"), ", or drop one: a 16-bit PNG in millimetres"),
        fileChooser(".png,.tif,.tiff", take),
      ),
      said,
    ],
    show({ result }) {
      const { min, max } = result?.prediction ?? {};
      const angle = result?.field_of_view ? `, for a field of view of ${number(result.field_of_view)}°` : "";
      said.textContent = result ? `The model saw depths from ${number(min, 2)} to ${number(max, 2)} m${angle}.` : "";
    },
    take,
  };
}
