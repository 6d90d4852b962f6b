// What each page says besides its content: a notice, a wait, a failure, and the call for the API key.

import { hasKey, useKey } from "./api.js";
import { byId, el, hint } from "./dom.js";

const PATIENCE_MS = 1500;

let patience;

/** Something to know that leaves the rest standing. With no text, takes the last one away. */
export const notify = (...text) => byId("notice").replaceChildren(...(text[0] ? [el("p", {}, text)] : []));

export function setBusy(busy) {
  byId("outcome").ariaBusy = busy;
  byId("waiting").replaceChildren();
  clearTimeout(patience);
  if (busy) patience = setTimeout(() => byId("waiting").append("Waiting for the service…"), PATIENCE_MS);
}

export const clearError = () => byId("error").replaceChildren();

/** `retry` is offered where it may help, and runs once a key has been given. */
export function showError(title, error, retry) {
  clearError();
  if (error.status === 401 || (error.status === 403 && hasKey())) askForKey(retry);
  // To be asked for the key at first is no error.
  if (error.status === 401 && !hasKey()) return;
  byId("error").append(el("p", { class: "sentence" }, el("b", {}, `${title}. `), error.message));
  if (error.passing) byId("error").append(el("button", { type: "button", onclick: retry }, "Try again"));
}

function askForKey(then) {
  const key = el("input", { id: "key", type: "password", autocomplete: "off", required: true, pattern: "[ -~]+" });
  const onsubmit = (event) => {
    event.preventDefault();
    useKey(key.value.trim());
    byId("key-form").replaceChildren();
    then();
  };
  byId("key-form").replaceChildren(
    el(
      "form",
      { class: "card", onsubmit },
      el("label", { for: "key" }, "This service needs its API key"),
      el("div", {}, key, el("button", { class: "primary" }, "Use key")),
      hint("It is sent to this service alone, and forgotten when you leave the page."),
    ),
  );
  key.focus();
}
