// Ties the page together: choose a model, send its input whenever anything changes, show the answer.

import { hideCurl, showCurl } from "./answer/curl.js";
import { TASKS, clearOutcome, reveal, showAnswer, showVerdict } from "./answer/outcome.js";
import { Refusal, get, listModels, predictRequest, send } from "./api.js";
import { notify, setBusy, showError } from "./banners.js";
import { byId, el } from "./dom.js";
import { carryOver } from "./input/field.js";
import { onFiles } from "./input/files.js";
import { inputForm } from "./input/form.js";
import { optionControls } from "./input/options.js";
import { photoPicker } from "./input/photo.js";
import { standings } from "./promises.js";

const INPUTS = { table: "row", image: "image", text: "text" };

let models = [];
const panels = new Map(); // By name, each model that has been tried, with its input and its options as they were left.
let current;
let running;

/** Only the latest job counts, so one that hangs holds up nothing. */
async function run(job, revealing = false) {
  running?.abort();
  const { signal } = (running = new AbortController());
  notify();
  setBusy(true);
  try {
    await job(signal);
  } catch (error) {
    if (signal.aborted) return;
    clearOutcome();
    showError("No answer", error, () => run(job));
  }
  setBusy(false);
  if (revealing) reveal();
}

const refresh = ({ reveal } = {}) => run(answerOrRenew, reveal);

async function answer(signal) {
  // Enter both changes a field and submits its form, and one request is enough.
  await new Promise((done) => setTimeout(done));
  signal.throwIfAborted();
  const { model, source, options } = current;
  hideCurl();
  const given = source.read();
  const asked = options.read();
  showCurl(model, given, asked);
  try {
    const request = predictRequest(model, given.input, asked);
    const response = await send(request, model.limits, signal);
    if (response.version !== model.version) throw new Refusal("The model is being replaced.", { status: 409 });
    showAnswer(model, response, given);
    showVerdict(model, response, current.broken);
    if (model.audit_share !== null) checkPromises(current, response, signal);
    const [{ reasons = [], truncated }] = response.results;
    for (const { feature, message } of reasons) source.mark(feature, "strange", message);
    if (truncated && model.input.kind === "text") source.mark("text", "strange", `cut: the model read only its first ${model.input.max_tokens} tokens`);
  } catch (error) {
    if (error.feature) source.mark?.(error.feature, "wrong", error.problem);
    throw error.option ? options.blame(error) : error;
  }
}

/** The answer does not wait for this, and stands without it: not every key may read the promises. */
async function checkPromises(panel, response, signal) {
  const promises = await get(`models/${encodeURIComponent(panel.model.name)}/promises`, signal).catch(() => {});
  if (!promises || signal.aborted) return;
  const broken = standings({ promises }).filter(({ name, status }) => status === "broken" && name !== "false_alarms" && !promises.suspended.includes(name));
  if (`${panel.broken}` !== `${(panel.broken = broken.map(({ title }) => title))}`) showVerdict(panel.model, response, panel.broken);
}

/** Another version's answer, an unknown model and a refused input may each mean that the page is out of date. */
async function answerOrRenew(signal) {
  try {
    await answer(signal);
  } catch (error) {
    if (![404, 409, 422].includes(error.status)) throw error;
    const old = current;
    await loadModels(signal);
    const model = named(old.model.name);
    if (!model) throw new Refusal(`The service no longer has the model “${old.model.name}”.`, { status: 404 });
    if (model.version === old.model.version) throw error;
    panels.delete(model.name);
    open(model);
    carryOver(old.source.fields, current.source.fields);
    carryOver(old.options.fields, current.options.fields);
    notify(`“${model.name}” has been replaced. This is its new version, ${model.version}.`);
    await answer(signal);
  }
}

const named = (name) => models.find((model) => model.name === name);

function open(model) {
  if (!panels.has(model.name)) {
    const source = model.input.kind === "image" ? photoPicker(model, models, refresh) : inputForm(model, refresh);
    panels.set(model.name, { model, source, options: optionControls(model, refresh), broken: [] });
  }
  current = panels.get(model.name);
  history.replaceState(null, "", `#${new URLSearchParams({ model: model.name })}`);
  for (const radio of byId("models").querySelectorAll("input")) radio.checked = radio.value === model.name;
  byId("description").textContent = model.description;
  byId("input").replaceChildren(current.source.node);
  byId("options").replaceChildren(current.options.node);
  byId("question").hidden = false;
  byId("review").hidden = byId("recorded").hidden = model.audit_share === null;
  clearOutcome();
}

function modelTab(model) {
  const onchange = () => {
    open(model);
    refresh();
  };
  const checked = model.name === current?.model.name;
  return el(
    "label",
    {},
    el("input", { type: "radio", name: "model", class: "unshown", value: model.name, checked, onchange }),
    el("b", {}, model.name),
    el("span", {}, `${INPUTS[model.input.kind]} → ${TASKS[model.task].gives}`),
  );
}

async function loadModels(signal) {
  models = await listModels(signal);
  byId("models").replaceChildren(...models.map(modelTab));
}

async function start(signal) {
  await loadModels(signal);
  if (!models.length) throw new Refusal("The service has no model loaded.");
  const linked = new URLSearchParams(location.hash.slice(1)).get("model");
  open(named(linked) ?? named(current?.model.name) ?? models.find(({ task }) => task === "depth") ?? models[0]);
  if (linked && !named(linked)) notify(`The service has no model “${linked}”. This is “${current.model.name}”.`);
  await answerOrRenew(signal);
}

onFiles((files, pasted) => {
  if (!current) return;
  const command = el("code", {}, `caveat predict ${current.model.name} FILE`);
  const one = INPUTS[current.model.input.kind];
  if (!current.source.take) return notify(`This model takes one ${one} here. To score a file of ${one}s, run `, command);
  current.source.take(files[0], pasted);
  if (files.length > 1) notify("The page takes one image at a time. To score many, run ", command);
});

addEventListener("hashchange", () => run(start));
run(start);
