// Where keys and the focus go, so that a reviewer needs no mouse and loses nothing that they type.

import { byId } from "../dom.js";

const SHORTCUTS = { ArrowLeft: "undo", "?": "foreign", ArrowRight: "skip" };

const fields = () => [...byId("truth").querySelectorAll("input:not([type=file])")];

/** `control` gives the truth's control, while an item is in sight. */
export function listenToKeys(control) {
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || target.matches("#name, #key")) return;
    // While a field holds any text, every key is for typing.
    const typing = control() && fields().some((field) => field.value);
    const button = !typing && (byId(SHORTCUTS[key]) ?? control()?.buttonFor?.(key));
    // A key that is held down must not answer item after item.
    if (button || (event.repeat && (key === "Enter" || (key === " " && !typing)))) event.preventDefault();
    if (button) return event.repeat || button.click();
    const writes = key === "Backspace" || (key.length === 1 && (key !== " " || typing));
    if (writes && !target.matches("input")) control()?.field?.focus();
  });
}

/** Empties the fields for the next item at once, so that keys typed during a save are kept. Returns the way back. */
export function clearFields() {
  const before = fields().map((field) => [field, field.value]);
  const write = (field, value) => {
    if (field.value === value) return;
    field.value = value;
    field.dispatchEvent(new Event("input"));
  };
  for (const [field] of before) write(field, "");
  return () => before.forEach(([field, value]) => write(field, value));
}

/** With no control, nothing is left to label, and Undo is what a reviewer may still want. */
export function placeFocus(control) {
  if (document.activeElement.matches("#name, #key")) return;
  // A phone's keyboard would cover labels that can be tapped.
  const typed = control?.field && (!control.tappable || matchMedia("(hover: hover)").matches);
  if (control) (typed ? control.field : byId("truth")).focus({ preventScroll: true });
  else if (!document.activeElement.closest("header, nav, #labelled")) byId("empty").focus({ preventScroll: true });
}
