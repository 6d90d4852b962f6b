// A field for a text: a text model's one input, or a text column of a row.

import { el } from "../dom.js";
import { Mistake, field } from "./field.js";

const NONSENSE = "Comet violin, glacier sonnet with volcano goalkeeper?";

export function textParts(rows) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    control.form.requestSubmit();
  };
  const control = el("textarea", { rows, dir: "auto", onkeydown });
  return { control, wide: true, usual: "", far: NONSENSE, write: (text) => (control.value = text ?? ""), read: () => control.value };
}

export function textField({ max_tokens: most }) {
  const parts = textParts(6);
  return field({
    ...parts,
    name: "text",
    title: "Text",
    type: "text",
    note: () => `Shift+Enter starts a line. The model reads up to ${most} tokens: words, or parts of them.`,
    read() {
      if (!parts.read().trim()) throw new Mistake("is empty");
      return parts.read();
    },
  });
}
