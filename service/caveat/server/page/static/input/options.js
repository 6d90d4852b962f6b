// The controls for a request's options. They offer only what the model supports, and say why where that is nothing.

import { Refusal } from "../api.js";
import { el, hint } from "../dom.js";
import { exact, number, percent } from "../format.js";
import { field, readAll } from "./field.js";
import { labelLimits } from "./limits.js";
import { numberInput, readNumber } from "./numbers.js";
import { slider, supportedStops } from "./slider.js";

const PROMISES = [
  {
    name: "confidence",
    title: "Confidence",
    stops: [0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999],
    note: () => "How often the answer should hold the truth. Asking for more makes it wider.",
  },
  {
    name: "false_alarm_rate",
    title: "False-alarm rate",
    stops: [0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3],
    note: () => "How often a familiar input may be flagged. Allowing more catches more strange ones.",
  },
];
const ERROR_STOPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4];
const FIRST_TOLERANCE = { regression: "10%", depth: "20%" };

// Each of these gives a group: its `fields`, the `nodes` to show, and `read` for the options that it sets.

const group = (fields, read = () => readAll(fields)) => ({ fields, read, nodes: fields.map(({ node }) => node) });

const lacking = (...why) => ({ ...group([]), nodes: [hint(...why)] });

function promises({ task, options }) {
  // A judge gives no interval or set.
  const made = PROMISES.filter(({ name }) => task !== "judge" || name !== "confidence");
  return group(made.map((each) => slider({ ...each, ...supportedStops(each.stops, options[each.name]) })));
}

function errorLimit({ task, options, targets }) {
  const command = el("code", {}, "caveat calibrate");
  if (task === "multi_regression") return lacking("An error limit is not for a model of several numbers.");
  if (!options.max_error) {
    const lost = task === "classification" ? "an error limit or costs" : "an error limit";
    return lacking(`This bundle keeps too little of its calibration for ${lost}. Run `, command, " on labelled data to renew it.");
  }
  const measured = targets.length > 0;
  // A default by label is shown among the limits by label.
  const start = typeof options.max_error.default === "number" ? options.max_error.default : null;
  // For a number the least error depends on the tolerance, so there the service says when one is too low.
  const minimum = measured ? 0 : options.max_error.minimum;
  if (minimum === null && start === null)
    return lacking("This model's calibration supports no error limit. Give ", command, " more labelled data.");
  const least = minimum ? ` This model supports no less than ${percent(minimum)}.` : "";
  const limit = slider({
    name: "max_error",
    title: "Error limit",
    note: () => `How many of the accepted answers may be wrong. Allowing fewer sends more to a person.${least}`,
    remedy: measured ? ". Allow more error, or a wider miss." : "",
    ...supportedStops(ERROR_STOPS, { default: start, minimum: minimum ?? 1 }),
  });
  if (!measured) return group([limit]);
  const tolerance = toleranceField(targets[0].unit, options.tolerance ?? FIRST_TOLERANCE[task]);
  return group([limit, tolerance], () => {
    tolerance.node.hidden = limit.peek() === null;
    return tolerance.node.hidden ? {} : readAll([limit, tolerance]);
  });
}

function toleranceField(unit, start) {
  const { control, write } = numberInput({ signed: true }); // For the keyboard that has a percent sign.
  const read = () => {
    const [, amount, relative] = /^(.*?)(%?)$/.exec(control.value.trim());
    return relative ? `${readNumber(amount)}%` : amount ? readNumber(amount) : null;
  };
  const note = () => `An amount${unit ? ` in ${unit}` : ""}, or a share of the truth such as ${exact(2.5)}%.`;
  write(start);
  return field({ name: "tolerance", title: "Wrong is a miss of more than", control, read, write, note });
}

function costs({ task, labels, options }) {
  if (task !== "classification" || !options.max_error) return group([]);
  const usual = new Map(Object.entries(options.costs ?? {}));
  const fields = labels.map((label) => {
    const input = numberInput({ placeholder: "1" });
    input.write(usual.get(label));
    return field({ name: label, type: "cost", title: `Missing “${label}”`, ...input });
  });
  const node = el(
    "details",
    { open: usual.size > 0 },
    el("summary", {}, "Costs"),
    hint("What it costs to miss each label. The prediction is then the one of least expected cost."),
    el("div", { class: "costs" }, group(fields).nodes),
  );
  const read = () => {
    const given = Object.entries(readAll(fields)).filter(([, cost]) => cost !== null);
    // An empty mapping is how a request sets aside the bundle's own costs.
    return given.length || usual.size ? { costs: Object.fromEntries(given) } : {};
  };
  return { fields, read, nodes: [node] };
}

function lens({ camera }) {
  if (!camera) return group([]);
  const known = `${number(camera.narrowest)}° to ${number(camera.widest)}°`;
  const note = () =>
    "Across the photo's width. Left empty, it comes from the photo's EXIF, or is that of the model's own camera. " +
    `The model knows ${known} along the longer side.`;
  const input = numberInput({ placeholder: "automatic" });
  return group([field({ name: "field_of_view", title: "Field of view in degrees", note, ...input })]);
}

export function optionControls(model, changed) {
  const groups = [lens, promises, errorLimit, labelLimits, costs].map((make) => make(model));
  const fields = groups.flatMap((each) => each.fields);
  // A slider is answered as it moves, and a typed value once it is whole.
  const changing = (sliding) => (event) => (event.target.type === "range") === sliding && changed();
  return {
    node: el(
      "div",
      { oninput: changing(true), onchange: changing(false) },
      groups.flatMap((each) => each.nodes),
    ),
    fields,
    read() {
      const asked = groups.flatMap((each) => Object.entries(each.read()));
      const given = asked.filter(([, value]) => value !== null);
      // An option by label takes the place of the same option over all labels, unless it names no label.
      const isEmpty = ([, value]) => typeof value === "object" && !Object.keys(value).length;
      const options = Object.fromEntries([...given.filter(isEmpty), ...given.filter((entry) => !isEmpty(entry))]);
      const overall = fields.find(({ name, type }) => name === "max_error" && !type);
      if (overall) overall.control.disabled = typeof options.max_error === "object" && !isEmpty([, options.max_error]);
      return options;
    },
    /** Marks the option that the service refused, and gives the refusal in the page's own words. */
    blame(refusal) {
      const culprit =
        fields.find(({ name, type }) => type === refusal.option && refusal.problem.includes(`for "${name}" `)) ??
        fields.find(({ name, type }) => name === refusal.option && !type);
      if (!culprit) return refusal;
      const worded = refusal.problem.replace(/(?<=(less than|at most) )0\.\d+/, (share) => percent(Number(share)));
      const problem = worded + (culprit.remedy ?? "");
      culprit.mark("wrong", problem);
      return new Refusal(`${culprit.title}: ${problem}`, { ...refusal, problem });
    },
  };
}
