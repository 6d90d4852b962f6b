// Ties the page together: choose a model, send its input whenever anything changes, show the answer.

import { asCurl, listModels, predictRequest, send, useKey } from "./api.js";
import { classificationView } from "./classification.js";
import { depthView } from "./depth.js";
import { byId, el } from "./dom.js";
import { rowForm } from "./form.js";
import { optionSliders } from "./options.js";
import { photoPicker } from "./photo.js";
import { regressionView } from "./regression.js";
import { verdictView } from "./verdict.js";

const TASKS = {
  classification: { gives: "label", view: classificationView },
  regression: { gives: "number", view: regressionView },
  multi_regression: { gives: "numbers", view: regressionView },
  depth: { gives: "depth map", view: depthView },
};

let current; // The chosen model, with its input and its sliders.
let outdated = false;
let revealing = false;

function showError(error) {
  byId("verdict").replaceChildren();
  byId("answer").replaceChildren();
  byId("error").replaceChildren(el("p", { class: "sentence" }, el("b", {}, "No answer. "), error.message));
  current?.source.blame?.(error.field);
  if (error.status === 401) askForKey();
}

function askForKey() {
  byId("key-form").hidden = false;
  byId("key").select();
}

async function answer() {
  const { model, source, options } = current;
  const given = source.read();
  const request = predictRequest(model, given.input, options.read());
  byId("curl").value = asCurl(request);
  byId("copied").textContent = "";
  byId("request").hidden = false;
  // While a slider is dragged, the steps on its way are worth showing. Another model's or photo's answer is not.
  const stale = () => current.source !== source || (source.take && source.read() !== given);
  try {
    const response = await send(request);
    if (stale()) return;
    byId("error").replaceChildren();
    source.blame?.();
    byId("outcome").dataset.verdict = response.results[0].verdict;
    byId("verdict").replaceChildren(...verdictView(model, response));
    byId("answer").replaceChildren(...TASKS[model.task].view(model, response, given));
    const facts = `${model.name}, version ${response.version}, ${model.method}.`;
    byId("about").textContent = `${facts} ${model.credit}`;
  } catch (error) {
    if (!stale()) showError(error);
  }
}

/** One request at a time. Changes made meanwhile go out together, in the next one. */
async function refresh({ reveal = false } = {}) {
  const outcome = byId("outcome");
  outdated = true;
  revealing ||= reveal;
  if (outcome.ariaBusy === "true") return;
  outcome.ariaBusy = "true";
  while (outdated) {
    outdated = false;
    await answer();
  }
  outcome.ariaBusy = "false";
  // On a phone, or beside a long form, the verdict is off the screen.
  if (revealing) outcome.querySelector(".banner:not(:empty)").scrollIntoView({ block: "nearest" });
  revealing = false;
}

function choose(model, models) {
  const source = model.input.kind === "image" ? photoPicker(model, models, refresh) : rowForm(model, refresh);
  current = { model, source, options: optionSliders(model, refresh) };
  history.replaceState(null, "", `#${new URLSearchParams({ model: model.name })}`);
  byId("description").textContent = model.description;
  byId("input").replaceChildren(source.node);
  byId("options").replaceChildren(...current.options.nodes);
  byId("question").hidden = false;
  for (const id of ["error", "verdict", "answer", "about"]) byId(id).replaceChildren();
  refresh();
}

async function start() {
  const models = await listModels();
  if (!models.length) throw new Error("The service has no model loaded.");
  const linked = new URLSearchParams(location.hash.slice(1)).get("model");
  const first = models.find(({ name }) => name === linked) ?? models.find(({ task }) => task === "depth") ?? models[0];
  const tabs = models.map((model) =>
    el(
      "label",
      {},
      el("input", {
        type: "radio",
        name: "model",
        class: "unshown",
        checked: model === first,
        onchange: () => choose(model, models),
      }),
      el("b", {}, model.name),
      el("span", {}, `${model.input.kind === "image" ? "image" : "row"} → ${TASKS[model.task].gives}`),
    ),
  );
  byId("key-form").hidden = true;
  byId("models").replaceChildren(...tabs);
  choose(first, models);
}

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value.trim());
  start().catch(showError);
});

byId("copy").addEventListener("click", () => {
  // navigator.clipboard does not exist on plain HTTP, which is how a service on a private network is reached.
  byId("curl").select();
  byId("copied").textContent = document.execCommand("copy") ? "Copied." : "Selected: copy it with the keyboard.";
});

function takeFile(event, [file]) {
  if (!file) return;
  event.preventDefault(); // Or the browser would leave the page to open the file.
  current?.source.take?.(file);
}
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => takeFile(event, event.dataTransfer.files));
addEventListener("paste", (event) => takeFile(event, event.clipboardData.files));

start().catch((error) => (error.status === 401 ? askForKey() : showError(error)));
