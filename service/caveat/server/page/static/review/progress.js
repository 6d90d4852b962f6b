// Where the work stands: what waits, and what the last step was.

import { byId, el, hint } from "../dom.js";
import { exact, labels, number, withUnit } from "../format.js";

export const QUEUES = { doubtful: "Doubtful", audit: "Audit", ambiguous: "Ambiguous", unfamiliar: "Unfamiliar" };

const VERDICTS = { accept: "was sure", ambiguous: "was not sure", unfamiliar: "found the input unfamiliar" };

export const total = (waiting = {}) => Object.values(waiting).reduce((sum, count) => sum + count, 0);

const whole = (count) => number(count, 21);

const link = (place, current, title, count) =>
  el(
    "a",
    { href: `#${new URLSearchParams(place)}`, "aria-current": current && "true" },
    el("b", {}, title),
    " ",
    el("span", {}, count),
  );

let drawn;

export function showCounts(counts, { model: { name: model }, queue }) {
  const state = JSON.stringify([counts, model, queue]);
  if (state === drawn) return; // Links that are made anew lose the keyboard's focus.
  drawn = state;
  byId("models").replaceChildren(
    ...Object.entries(counts).map(([name, own]) => link({ model: name }, name === model, name, `${whole(total(own))} waiting`)),
  );
  byId("models").scrollLeft = (byId("models").querySelector("[aria-current]")?.offsetLeft ?? 0) - 60;
  byId("queues").replaceChildren(
    link({ model }, !queue, "All", whole(total(counts[model]))),
    ...Object.entries(QUEUES)
      .filter(([name]) => name !== "doubtful" || name === queue || counts[model]?.doubtful)
      .map(([name, title]) => link({ model, queue: name }, name === queue, title, whole(counts[model]?.[name] ?? 0))),
  );
}

export function showEmpty({ item, waiting, queue, skipped }, unskip) {
  byId("empty").hidden = Boolean(item || !waiting);
  const left = queue ? waiting?.[queue] : total(waiting);
  const again = left > 0 && skipped.length > 0;
  byId("empty").replaceChildren(
    el("h2", {}, left ? "Nothing else waits for you" : "Nothing waits"),
    hint(left > 0 && `Held by others${again ? " or skipped" : ""}: ${whole(left)}. `, "New items show here as they come."),
    again ? el("button", { type: "button", onclick: unskip }, "Show the skipped again") : "",
  );
}

/** A truth or a prediction. */
function inWords({ task, targets }, value, format) {
  if (typeof value === "string") return labels([value]);
  if (task === "judge") return value.right ? "right" : "wrong";
  if (task === "depth") return `a depth map of ${value.shape[1]} × ${value.shape[0]}`;
  if (task === "regression") return withUnit(format(value), targets[0].unit);
  const known = targets.filter(({ name }) => value[name] != null);
  return known.map(({ name, unit }) => `${name} ${withUnit(format(value[name]), unit)}`).join("; ");
}

export const truthInWords = (model, { truth, foreign }) => (foreign ? "foreign input" : inWords(model, truth, exact));

export function showLast({ model, steps, last }) {
  byId("undo").disabled = !steps.length;
  byId("last").replaceChildren(...(last ? lastStep(model, last) : []));
}

function lastStep(model, { answer, undone }) {
  if (!answer) return [undone ? "The skipped item is back." : "Skipped."];
  if (undone) return [el("b", {}, "Undone."), ` Your answer, ${truthInWords(model, answer)}, is withdrawn.`];
  const { foreign, truth, result } = answer;
  if (model.task === "judge") {
    const saved = `${typeof truth === "string" ? "" : "as "}${truthInWords(model, answer)}`;
    return [el("b", {}, `Saved ${saved}.`), ` The judge ${VERDICTS[result.verdict]}.`];
  }
  const said = model.task === "depth" ? "" : `said ${inWords(model, result.prediction, (value) => number(value, 4))}, and `;
  return [el("b", {}, foreign ? "Saved as foreign." : `Saved ${truthInWords(model, answer)}.`), ` The model ${said}${VERDICTS[result.verdict]}.`];
}
