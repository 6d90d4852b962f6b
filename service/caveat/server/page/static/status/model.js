// One model on the status page: its promises, what waits for review, and its versions.

import { el, hint } from "../dom.js";
import { count, moment, number, sentence } from "../format.js";
import { QUEUES } from "../review/progress.js";
import { reviewLink } from "./needs.js";
import { plot } from "./plot.js";
import { figures, partName, promisedWords, share, standings } from "../promises.js";

const STATUS = { holds: ["sure", "holds"], broken: ["blank", "broken"], unknown: ["plain", "not known yet"] };
const CAUSES = { copy: "Copied in", repair: "Repair", promote: "Promoted", rollback: "Rollback" };
const LATEST_VERSIONS = 4;

const chip = (tone, text) => el("span", { class: `chip ${tone}` }, text);

/** Its id keeps it open when the page is drawn again. */
const more = (id, title, list) => el("details", { id: `more ${id}` }, el("summary", {}, title), list);

function promiseTile(name, promise, { timeline, versions, promises }) {
  const { title, meaning, status, observed, examples, parts } = promise;
  const [tone, word] = STATUS[status];
  const points = timeline[promise.name] ?? [];
  const line = (part) => el("li", { class: STATUS[part.status][0] }, el("b", {}, partName(part)), `: ${figures(promise, part)}`);
  const [broken, others] = [true, false].map((is) => parts.filter((part) => (part.status === "broken") === is));
  const suspended = promises.suspended.includes(promise.name) && chip("blank", "suspended");
  const unpromised = promise.promised == null && !parts.length;
  return el(
    "div",
    { class: `tile ${tone}`, "data-promise": promise.name },
    el("h3", {}, title, !unpromised && chip(tone, word)),
    hint(meaning),
    el("p", { class: "reading" }, el("b", {}, observed == null ? "–" : share(observed), " ", suspended), examples > 0 && `of ${count(examples, "truth")}; `, promisedWords(promise, promise)),
    points.length ? plot(promise, points, versions) : el("p", { class: "hint unplotted" }, "No audited truth counts for it yet."),
    broken.length > 0 && el("ul", { class: "parts" }, broken.map(line)),
    others.length > 0 &&
      more(`${name} ${promise.name}`, broken.length ? "The other labels and segments" : "By label and segment", el("ul", { class: "parts" }, others.map(line))),
  );
}

function gateWords({ gate, forced }) {
  const shown = (value) => (value === null ? "–" : number(value));
  const compared = gate?.figures.map(({ name, current, candidate }) => `${name.replaceAll("_", " ")} ${shown(current)} → ${shown(candidate)}`);
  return [forced && "Forced past the gate. ", gate && `On ${count(gate.cases, "case")}: ${compared.join("; ")}`];
}

function versionRow(entry, mark, state) {
  return el(
    "li",
    {},
    el("b", {}, mark),
    el(
      "div",
      {},
      el("p", {}, el("b", {}, `${CAUSES[entry.cause]}: `), entry.reason, " ", state),
      hint(el("code", {}, entry.version), ` · ${moment(1000 * entry.time)}`),
      hint(gateWords(entry)),
    ),
  );
}

function versionList(name, { version, versions, held }) {
  const serving = versions.findLastIndex((entry) => entry.version === version);
  const rows = versions.map((entry, at) => versionRow(entry, `v${at + 1}`, at === serving && chip("plain", "in service"))).reverse();
  const earlier = rows.slice(LATEST_VERSIONS);
  return el(
    "div",
    { class: "versions" },
    el("h3", {}, "Versions"),
    el("ol", {}, held.map((entry) => versionRow(entry, "–", chip("torn", "held"))), rows.slice(0, LATEST_VERSIONS)),
    earlier.length > 0 && more(name, count(earlier.length, "earlier version"), el("ol", {}, earlier)),
  );
}

function reviewCounts(name, { review, promises }) {
  const row = ([queue, title]) =>
    el("li", {}, review[queue] ? reviewLink(name, queue, title) : title, el("b", {}, number(review[queue] ?? 0, 21)));
  return el("div", { class: "queues" }, el("h3", {}, "Waiting for review"), el("ul", {}, Object.entries(QUEUES).map(row)), promises.warnings.map((text) => hint(sentence(text))));
}

export function modelCard({ model: { name, description }, history, failure }) {
  const head = el(
    "div",
    { class: "head" },
    el("h2", {}, name),
    hint(description),
    el("a", { href: `./#${new URLSearchParams({ model: name })}` }, "Try it"),
  );
  const body = failure
    ? [hint(failure)]
    : [
        history.promises && el("div", { class: "tiles" }, standings(history).map((promise) => promiseTile(name, promise, history))),
        el("div", { class: "below" }, versionList(name, history), history.review && reviewCounts(name, history)),
      ];
  return el("section", { class: "card model", "aria-label": name }, head, body);
}
