// Ties the review page together: take an item, show it, store what the reviewer says, take the next.

import { Refusal, get, listModels } from "../api.js";
import { clearError, notify, setBusy, showError } from "../banners.js";
import { byId, el } from "../dom.js";
import { sentence } from "../format.js";
import { onFiles } from "../input/files.js";
import { Desk } from "./desk.js";
import { itemView } from "./item.js";
import { rightOrWrong } from "./judge.js";
import { clearFields, listenToKeys, placeFocus } from "./keyboard.js";
import { showLabelled } from "./labelled.js";
import { labelPicker } from "./labels.js";
import { mapPicker, numberForm } from "./measures.js";
import { QUEUES, showCounts, showEmpty, showLast, total, truthInWords } from "./progress.js";

const LOOK_MS = 10000;
// Nobody reads an item faster, so a quicker answer of one key or tap is one that bounced.
const GLANCE_MS = 200;
const CONTROLS = { classification: labelPicker, judge: rightOrWrong, depth: mapPicker };

// Tells apart two reviewers of one name, or of none, and finds this one's labels after a reload.
const browser = localStorage.getItem("caveat-browser") ?? crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
localStorage.setItem("caveat-browser", browser);
const reviewer = () => `${byId("name").value.trim() || "anonymous"} #${browser}`;

const desks = new Map();
let desk, control, shown, counts;
let jobs = Promise.resolve();
let pending = 0;
let glancing = false;

/** One after another and never cut short, since a job may be storing a truth. */
function run(job, failed = (error) => showError("Nothing to show", error, () => run(job))) {
  pending++;
  setBusy(true);
  jobs = jobs.then(async () => {
    clearError();
    await job().catch(failed);
    if (pending === 1 && desk) await show();
    if (!--pending) setBusy(false);
  });
}

/** What the reviewer does to the item in sight. Where `step` gives false, someone else was quicker. */
function act(step, done, tooLate) {
  const restore = clearFields();
  const job = async () => {
    notify((await step()) === false && tooLate);
    run(() => desk.next());
  };
  run(job, (error) => {
    restore();
    placeFocus(control);
    if (error.kind === "doubtful") {
      ask(error.problem, "Save it anyway", { ...error.given, confirm: true });
      return byId("doubt").scrollIntoView({ block: "nearest" });
    }
    // With no reply from the service itself, the step may well have been taken.
    const title = error.status < 500 ? `Not ${done}` : `It may or may not have been ${done}`;
    showError(title, error, () => pending || act(step, done, tooLate));
    byId("error").scrollIntoView({ block: "nearest" });
  });
}

function answer(given, typed = false) {
  // What is answered before the next item is in sight cannot be about that item. Typed text stays in its field.
  if (pending && !(typed && glancing && pending === 1)) return;
  const tooLate = "Your answer was not saved: that item has had its truth from someone else, or is gone.";
  const step = () => desk.label(given).catch((error) => Promise.reject(Object.assign(error, { given })));
  if (desk.item) act(step, "saved", tooLate);
}

/** A doubtful truth is saved only by its own button, which no key presses by a slip. */
function ask(why, title, given) {
  const button = el("button", { type: "button", onclick: () => answer(given) }, title);
  byId("doubt").replaceChildren(el("p", {}, el("b", {}, "Is this right? "), sentence(why)), button);
}

function askAboutWaitingTruth() {
  if (shown?.doubtful) ask(shown.doubtful.reason, `Confirm ${truthInWords(desk.model, shown.doubtful)}`, { confirm: true });
  else byId("doubt").replaceChildren();
}

const change = (item) => pending || act(() => desk.change(item), "opened");

async function show() {
  const { model, item, waiting } = desk;
  if (waiting) counts[model.name] = waiting;
  showCounts(counts, desk);
  showLast(desk);
  showLabelled(desk, change, () => run(() => desk.lookBack(desk.older)));
  showEmpty(desk, () => pending || act(() => (desk.skipped = []), "shown"));
  byId("work").hidden = byId("foreign").disabled = byId("skip").disabled = !item;
  byId("skip").lastChild.textContent = item?.changing ? "Leave as it is" : "Skip";
  byId("actions").hidden = byId("labelled").hidden = false;
  if (item === shown) return;
  shown = item;
  if (!item) return clearFields(), placeFocus();
  byId("item").replaceChildren(...itemView(model, item));
  control.show(item);
  askAboutWaitingTruth();
  placeFocus(control);
  // Once the work has begun, a phone has no room for more than the item and its answers.
  const stacked = byId("truth").offsetLeft === byId("item").offsetLeft;
  if ((desk.steps.length || item.changing) && stacked) byId("item").scrollIntoView();
  else scrollTo(0, 0);
  glancing = true;
  await new Promise((done) => setTimeout(done, GLANCE_MS));
  glancing = false;
}

async function start() {
  await desk?.release();
  const models = await listModels();
  if (!models.length) throw new Refusal("The service has no model loaded.");
  counts = (await get("review/waiting")).models;
  const link = new URLSearchParams(location.hash.slice(1));
  const linked = link.get("model");
  const model = models.find(({ name }) => name === linked) ?? models.find(({ name }) => total(counts[name])) ?? models[0];
  notify(linked && linked !== model.name && `The service has no model “${linked}”. This is “${model.name}”.`);

  if (!desks.has(model.name)) desks.set(model.name, new Desk(model, reviewer));
  const queue = Object.keys(QUEUES).find((name) => name === link.get("queue")) ?? null;
  desk = Object.assign(desks.get(model.name), { model, queue });
  const added = () => desk.labelled.map(({ truth }) => truth).filter((truth) => typeof truth === "string");
  control = (CONTROLS[model.task] ?? numberForm)(model, answer, added);
  byId("control").replaceChildren(...control.nodes);
  // The list also holds this reviewer's new labels. Its photos take long to make, so those wait until it is opened.
  await Promise.all([desk.next(), (byId("labelled").open || model.input.kind !== "image") && desk.lookBack()]);
}

const truthsOf = ({ task, labels, targets }) => JSON.stringify([task, labels, targets]);

/** Renews the lease, or asks for new items. A page that is out of sight lets its lease run out. */
async function look() {
  if (!desk || pending || document.hidden || byId("key")) return;
  const { item, model } = desk;
  const asked = [get("review/waiting"), get(`models/${encodeURIComponent(model.name)}`), item && desk.renew()];
  // A failure costs nothing yet, and shows with the reviewer's next step.
  const [waiting, served = model, held = true] = await Promise.all(asked.map((each) => each?.catch(() => {})));
  if (pending || desk.item !== item) return;
  counts = waiting?.models ?? counts;
  if (truthsOf(served) !== truthsOf(model)) return run(start);
  if (!item) return run(() => desk.next());
  if (held) return showCounts(counts, desk);
  act(() => desk.letGo(), "saved", "Someone else has taken over the item that was here.");
}

const lookBack = () => desk && byId("labelled").open && run(() => desk.lookBack());

byId("foreign").addEventListener("click", () => answer({ foreign: true }));
byId("skip").addEventListener("click", () => pending || act(() => desk.skip(), "skipped"));
byId("undo").addEventListener("click", () => {
  if (!pending) act(() => desk.undo(), "undone", "That step cannot be undone: someone else has the item now, or it is gone.");
});
byId("labelled").addEventListener("toggle", lookBack);
// A question about a typed truth ends when the field changes.
byId("control").addEventListener("input", askAboutWaitingTruth);

listenToKeys(() => shown && control);
onFiles((files) => shown && control.take?.(files[0]));
setInterval(look, LOOK_MS);
document.addEventListener("visibilitychange", look);
addEventListener("pagehide", () => desk?.release().catch(() => {}));
addEventListener("hashchange", () => run(start));
run(start);

byId("name").addEventListener("change", ({ target }) => {
  target.blur(); // So that the keys answer again.
  localStorage.setItem("caveat-reviewer", target.value);
  lookBack();
});
byId("name").value = localStorage.getItem("caveat-reviewer") ?? "";
