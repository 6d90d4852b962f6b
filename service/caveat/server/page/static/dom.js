// Every piece of the page is built here, from text nodes. No label or file name is ever read as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") {
      for (const property in value) node.style.setProperty(property, value[property]);
    } else if (name.startsWith("on")) {
      node.addEventListener(name.slice(2), value);
    } else if (value !== false && value != null) {
      node.setAttribute(name, value === true ? "" : value);
    }
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

export const hint = (...text) => el("p", { class: "hint" }, ...text);

export const card = (title, ...content) => el("div", { class: "card" }, el("h2", {}, title), ...content);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** A share from 0 to 1 as a CSS length. */
export const along = (share) => `${100 * clamp(share, 0, 1)}%`;
