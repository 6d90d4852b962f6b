// What a request's limits cost and buy: the share that is accepted, and what becomes of each label's cases.

import { card, el, hint } from "../dom.js";
import { percent } from "../format.js";
import { share } from "../promises.js";
import { bar, gauge } from "./gauges.js";

const CHANCE =
  "A limit is set from a sample of labelled examples, with a safety margin. " +
  "There is at most a 10% chance that the sample was so unusual that the limit does not hold.";
const FATES = [
  ["stopped", "Stopped", "sure"],
  ["missed", "Missed", "blank"],
  ["to_person", "To a person", "torn"],
];

function labelTable(shares) {
  const row = ([label, own]) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, label, el("span", { class: "stack" }, FATES.map(([name, , tone]) => bar(own[name], tone)))),
      [...FATES.map(([name]) => name), "passed"].map((name) => el("td", {}, share(own[name]))),
    );
  const heads = [el("th", {}, "Label"), ...FATES.map(([, title, tone]) => el("th", { class: tone }, title)), el("th", {}, "Passed")];
  return [
    el("table", { class: "shares" }, el("thead", {}, el("tr", {}, heads)), el("tbody", {}, Object.entries(shares).map(row))),
    hint(
      "Of a label's own cases, those that are stopped are accepted as that label, and those that are missed as another. ",
      "Passed is the share of all inputs that is accepted as another label, with no person looking.",
    ),
  ];
}

export function sharesCard({ accept_share: accepted, label_shares: byLabel, max_error: limit }) {
  if (accepted == null) return null;
  const meaning = "Expected, of familiar inputs. The rest go to a person.";
  return card(
    byLabel ? "With these limits" : `With an error limit of ${percent(limit)}`,
    gauge("Share accepted", "accept_share", share(accepted), bar(accepted), meaning),
    byLabel && labelTable(byLabel),
    hint(CHANCE),
  );
}
