// A classifier's truth: a key for each of a few labels, and a field that finds any label or names a new one.

import { bar } from "../answer/gauges.js";
import { el } from "../dom.js";
import { probability } from "../format.js";
import { isNameOf, matches, nearMatches, words } from "./search.js";

const [DIGITS, LETTERS] = [[..."1234567890"], [..."abcdefghijklmnopqrstuvwxyz"]];
const LIKELY = 5;
const MOST_LISTED = 200;

export const keyCap = (key) => el("kbd", { "aria-hidden": "true" }, key === "Enter" ? "↵" : key);

/** No key starts a word of a label, so 1 never stands for “2”, and typing a label's name presses none. */
function keysFor(labels) {
  const own = labels.map((label) => label.toLowerCase());
  if (own.every((key) => /^[a-z\d]$/.test(key)) && new Set(own).size === own.length) return own;
  const initials = new Set(labels.flatMap(words).map((word) => word[0]));
  return DIGITS.some((key) => initials.has(key)) ? LETTERS.filter((key) => !initials.has(key)) : DIGITS;
}

/** `added` gives the labels that reviewers have named and the model does not have. */
export function labelPicker({ labels }, answer, added) {
  const many = labels.length > DIGITS.length;
  const numbered = many && !labels.some((label) => /^\d/.test(label));
  const list = el("div", { class: many ? "choices many" : "choices", tabindex: -1 });
  const note = el("p", { class: "hint", "aria-live": "polite" });
  const search = el("input", {
    type: "search",
    "aria-label": "Find a label",
    placeholder: many ? `Find one of ${labels.length} labels, or name a new one` : "Or type a label, also a new one",
    autocomplete: "off",
    autocapitalize: "none",
    spellcheck: "false",
    enterkeyhint: "done",
    maxlength: 100,
    oninput: draw,
  });
  let shares = new Map();
  let set = new Set();
  let onEnter;

  function choice(label, key, title = label) {
    const [share, known] = [shares.get(label), labels.includes(label)];
    const onclick = () => answer(known ? { truth: label } : { truth: label, new_label: true }, search.value !== "");
    return el(
      "button",
      // The arrow keys move within the list, so that Tab leaves it at once.
      { type: "button", tabindex: -1, class: set.has(label) ? "member" : !known && "new", "aria-keyshortcuts": key, onclick },
      key && keyCap(key),
      el("span", { class: "label" }, title),
      !known && title === label && el("span", { class: "share" }, "new"),
      (share >= 0.01 || set.has(label)) && [el("span", { class: "share" }, probability(share)), el("span", { class: "track" }, bar(share))],
    );
  }
  function draw() {
    const typed = search.value.trim().replace(/\s+/g, " ");
    const all = [...new Set([...labels, ...added()])];
    const likeliest = all.toSorted((a, b) => (shares.get(b) ?? 0) - (shares.get(a) ?? 0));
    const numbers = numbered && shares.size ? DIGITS.slice(0, LIKELY) : [];
    if (!typed) {
      // A few labels keep their places and keys from item to item, so that the fingers can learn them.
      const keys = many ? numbers : keysFor(labels).slice(0, labels.length);
      return show(many ? likeliest : all, keys, numbers.length ? "Type a label or its number, and press Enter." : "");
    }
    const named = all.some((label) => isNameOf(label, typed));
    const byNumber = !named && numbers.includes(typed) ? [likeliest[typed - 1]] : [];
    const found = [...new Set([...byNumber, ...matches(likeliest, typed)])];
    const near = found.length ? [] : nearMatches(likeliest, typed);
    if (found.length) show(found, ["Enter"], "", "click");
    else if (near.length) show(near, [], "No label matches. Did you mean this? Enter selects it, and Enter again saves it.", "focus");
    else show([], [], "No label matches. To add it as a new one, press ↓ and Enter.");
    if (!named && !byNumber.length) list.append(choice(typed, null, `Add “${typed}” as a new label`));
  }
  function show(listed, keys, remark, enter) {
    list.replaceChildren(...listed.slice(0, MOST_LISTED).map((label, at) => choice(label, keys[at])));
    list.scrollTop = 0;
    note.textContent = listed.length > MOST_LISTED ? `${remark} Type to find the others.` : remark;
    onEnter = enter;
  }
  function onsubmit(event) {
    event.preventDefault();
    if (onEnter) list.firstChild[onEnter]();
  }
  function onkeydown(event) {
    const stops = [search, ...list.children];
    const next = stops[stops.indexOf(event.target) + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    next.focus();
  }

  return {
    nodes: [el("h2", {}, "Which label is true?"), el("form", { onsubmit, onkeydown }, many ? [search, list] : [list, search], note)],
    field: search,
    tappable: true,
    show({ result }) {
      shares = new Map(Object.entries(result?.probabilities ?? {}));
      set = new Set(result?.prediction_set);
      draw();
    },
    // Among many labels every character is typed into the field: “401k” must not press 4.
    buttonFor: (key) => !many && [...list.children].find((button) => button.ariaKeyShortcuts === key.toLowerCase()),
  };
}
