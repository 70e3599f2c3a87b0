// Makes elements. A string only ever becomes a text node, so users' text cannot be taken for markup.

export const $ = (id) => document.getElementById(id);

/** `kind` is a tag with its classes, as "span.note". Children that are null or false are left out. */
export function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  const all = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child !== null && child !== false) all.append(child);
  parent.replaceChildren(all);
  return parent;
}

export const figure = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);

/** Gives the style sheet `--part`, from 0 to 1. */
export function sized(element, part, whole) {
  element.style.setProperty("--part", whole > 0 ? Math.min(Math.max(part / whole, 0), 1) : 0);
  return element;
}

/** Each layer is a class and a size. Later ones lie on top. */
export const bar = (whole, ...layers) => el("div.bar", layers.map(([kind, size]) => sized(el(`i.${kind}`), size, whole)));

export const key = (kind, text) => el("span", el(`i.${kind}`), text);

/** The first cell of each row is its heading. A heading that starts with ">" is of a column of figures. */
export function table(headings, rows, footer = null) {
  const cell = (tag, content, at) => el(headings[at].startsWith(">") ? `${tag}.figure` : tag, content);
  const row = (cells) => el("tr", cells.map((content, at) => cell(at ? "td" : "th", content, at)));
  const head = el("tr", headings.map((text, at) => cell("th", text.replace(">", ""), at)));
  return el("table", el("thead", head), el("tbody", rows.map(row)), footer && el("tfoot", row(footer)));
}

export function userButton(user, choose) {
  const button = el("button.user", user);
  button.type = "button";
  button.addEventListener("click", () => choose(user));
  return button;
}
