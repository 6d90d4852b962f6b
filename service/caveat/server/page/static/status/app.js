// Ties the status page together: read each model's history, and show first what needs a person.

import { get, listModels } from "../api.js";
import { clearError, setBusy, showError } from "../banners.js";
import { byId, el, hint } from "../dom.js";
import { count, listed } from "../format.js";
import { modelCard } from "./model.js";
import { needsOf } from "./needs.js";
import { standings } from "../promises.js";

const LOOK_MS = 10000;

let drawn;
let looking = false;

/** One model's trouble hides no other model. */
async function read(model) {
  try {
    return { model, history: await get(`models/${encodeURIComponent(model.name)}/history`) };
  } catch (error) {
    if ([401, 403].includes(error.status)) throw error;
    return { model, failure: error.message };
  }
}

const urgency = (needs) => (needs.some(({ urgent }) => urgent) ? 2 : Math.min(needs.length, 1));

function needView({ model, urgent, title, facts, steps }) {
  return el(
    "li",
    { class: urgent ? "blank" : "torn" },
    el("div", {}, el("h3", {}, el("span", { class: "chip" }, model), " ", title), facts.filter(Boolean).map((fact) => el("p", {}, fact))),
    el("div", { class: "steps" }, steps.filter(Boolean).map((step) => el("p", {}, step))),
  );
}

/** It never says that all is well of a promise that has not been checked. */
function calm(all) {
  const holds = ({ history }) => standings(history).some(({ status }) => status === "holds");
  const unchecked = all.filter((each) => !holds(each)).map(({ model }) => model.name);
  if (!all.length) return ["plain", "The service has no model loaded", ""];
  if (all.every(({ history }) => !history.promises))
    return ["plain", "No promise is being checked", ["This service keeps no record. Start it with ", el("code", {}, "--record DIR"), "."]];
  const lacking = unchecked.length > 0 && `Too few audited answers have a truth to check ${listed(unchecked)}.`;
  return [unchecked.length === all.length ? "plain" : "sure", "Nothing needs you", ["No promise is broken, and nothing is held. ", lacking]];
}

function draw(all) {
  const rows = all.map((each) => ({ ...each, needs: needsOf(each) })).sort((a, b) => urgency(b.needs) - urgency(a.needs));
  const needs = rows.flatMap((row) => row.needs).sort((a, b) => b.urgent - a.urgent);
  const [tone, title, remark] = needs.length
    ? [needs[0].urgent ? "blank" : "torn", `${count(needs.length, "thing needs", "things need")} you`]
    : calm(all);
  document.title = needs.length ? `(${needs.length}) Caveat status` : "Caveat status";
  byId("summary").className = `card ${tone}`;
  byId("summary").replaceChildren(el("h2", {}, title), needs.length ? el("ul", {}, needs.map(needView)) : hint(remark));
  const open = new Set([...byId("models").querySelectorAll("details[open]")].map(({ id }) => id));
  byId("models").replaceChildren(...rows.map(modelCard));
  for (const details of byId("models").querySelectorAll("details")) details.open = open.has(details.id);
}

async function look() {
  if (looking || byId("key")) return;
  looking = true;
  setBusy(true);
  try {
    const all = await Promise.all((await listModels()).map(read));
    clearError();
    // What is drawn anew loses the focus, and the command that was being selected.
    if (drawn !== (drawn = JSON.stringify(all))) draw(all);
    byId("updated").textContent = `As of ${new Date().toLocaleTimeString()}`;
  } catch (error) {
    // An old "Nothing needs you" must not outlive the service.
    drawn = undefined;
    document.title = "Caveat status";
    for (const id of ["summary", "models", "updated"]) byId(id).replaceChildren();
    showError("The status is unknown", error, look);
  }
  setBusy((looking = false));
}

setInterval(look, LOOK_MS);
document.addEventListener("visibilitychange", () => document.hidden || look());
look();
