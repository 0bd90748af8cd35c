// The key and the caption under the map.

import { byId, element } from "report/dom.js";
import { number } from "report/format.js";
import { showsDomains } from "report/layers.js";
import { page } from "report/page.js";
import { nameOf, state, update } from "report/state.js";

/** A layer's key: a `title`, and `entries` for labels or a `ramp` for numbers. */
export function keyOf({ layer, limits, view }) {
  const title = [layer.title, view.sheets.length === 1 && view.sheets[0].title].filter(Boolean).join(", ");
  if (limits) {
    const [low, high] = limits.map(number);
    return { title, entries: [], ramp: { low, high: `${high} ${layer.unit ?? ""}`, colours: layer.colours } };
  }
  const entries = layer.names.map((label, code) => ({
    label,
    text: showsDomains(layer) ? nameOf(label) : label,
    colour: layer.colours[code],
  }));
  return { title, entries };
}

let shown = "";

export function showLegend(overlay) {
  const key = keyOf(overlay);
  const reduced = overlay.view.sheets.map((sheet) => sheet.places[overlay.layer.places]).find(Boolean);
  const advice = reduced && !page.served && "“spatialmodel view” shows them all.";
  byId("caption").textContent = [overlay.layer.caption, reduced, advice].filter(Boolean).join(" ");
  // Building the key again would take the keyboard's focus from it.
  if (JSON.stringify(key) !== shown) {
    shown = JSON.stringify(key);
    const parts = key.ramp ? [rampOf(key.ramp)] : key.entries.map(buttonOf);
    byId("legend").replaceChildren(element("b", {}, key.title), ...parts);
  }
  for (const button of byId("legend").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.value === state.focus);
  }
}

function rampOf({ low, high, colours }) {
  const style = `background: linear-gradient(to right, ${colours.join(", ")})`;
  return element("span", {}, low, element("span", { class: "ramp", style }), high);
}

function buttonOf({ label, text, colour }) {
  const swatch = element("span", { class: "swatch", style: `background: ${colour}` });
  const button = element("button", { class: "link", value: label }, swatch, text);
  button.addEventListener("click", () => update({ focus: state.focus === label ? null : label }));
  return button;
}
