// Limits by label: for each label, how many of its cases may be missed, and how often it may be accepted wrongly.

import { el, hint } from "../dom.js";
import { percent } from "../format.js";
import { Mistake, field, readAll } from "./field.js";
import { numberInput, readNumber } from "./numbers.js";

// Without the noise of binary fractions, such as 7.000000000000001.
const tidy = (value) => Number(value.toPrecision(12));

/** A number is the default for every label. */
const usualOf = (usual, label) => (typeof usual === "number" ? usual : new Map(Object.entries(usual ?? {})).get(label));

function percentField({ usual, ...rest }) {
  const { control, write } = numberInput({ placeholder: "%" });
  const read = () => {
    const typed = control.value.replace("%", "").trim();
    const share = typed ? tidy(readNumber(typed) / 100) : null;
    if (share !== null && !(share > 0 && share <= 1)) throw new Mistake("must be above 0% and at most 100%");
    return share;
  };
  const made = field({ ...rest, control, read, write: (share) => write(share == null ? null : tidy(100 * share)) });
  made.write(usual);
  return made;
}

export function labelLimits({ labels, options: { max_missed: missed, max_error: error } }) {
  if (!missed) return { fields: [], nodes: [], read: () => ({}) };
  const usual = { max_missed: missed.default, max_error: typeof error.default === "number" ? null : error.default };
  const least = new Map(Object.entries(missed.minimum));
  const fields = labels.flatMap((label) => {
    const own = (type) => ({ name: label, type, usual: usualOf(usual[type], label) });
    const note = (share) => (share === null ? `${percent(least.get(label))} or more` : percent(share));
    return [
      percentField({ ...own("max_missed"), title: `“${label}” missed`, note }),
      percentField({ ...own("max_error"), title: `“${label}” wrong`, note: (share) => share && percent(share) }),
    ];
  });
  const node = el(
    "details",
    { open: Object.values(usual).some(Boolean) },
    el("summary", {}, "Limits by label"),
    hint(
      "In percent, at most. ",
      el("b", {}, "Missed"),
      ": of the label's cases, those accepted as another label. ",
      el("b", {}, "Wrong"),
      ": of the answers accepted as the label, the wrong ones. That takes the place of the error limit.",
    ),
    el("div", { class: "costs" }, fields.map(({ node }) => node)),
  );
  function read() {
    const asked = Object.keys(usual).map((option) => {
      const given = Object.entries(readAll(fields.filter(({ type }) => type === option))).filter(([, share]) => share !== null);
      // An empty mapping is how a request sets aside the bundle's own limits.
      return [option, given.length || usual[option] ? Object.fromEntries(given) : null];
    });
    return Object.fromEntries(asked);
  }
  return { fields, read, nodes: [node] };
}
