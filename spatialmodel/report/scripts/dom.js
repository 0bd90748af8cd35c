// Small helpers for the document. Text is always set as text, never as markup.

export const byId = (id) => document.getElementById(id);

export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function filledIn(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Make an element. `children` are elements or text. */
export const element = (tag, attributes = {}, ...children) =>
  filledIn(document.createElement(tag), attributes, children);

/** The same within an SVG picture. */
export const drawn = (tag, attributes, ...children) =>
  filledIn(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const swatch = (colour) => element("span", { class: "swatch", style: `background: ${colour}` });

export function newCanvas(width, height) {
  return element("canvas", { width, height });
}

/** A name for a saved file, without its ending: the report's title, and then some words. */
export function fileName(...words) {
  const plain = (word) =>
    word
      .replace(/[^\p{L}\p{N}+]+/gu, "-")
      .slice(0, 40)
      .replace(/^-|-$/g, "");
  return [document.title, ...words].filter(Boolean).map(plain).filter(Boolean).join("_");
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
