// The key and the caption under the map.

import { fullTitle } from "report/cohort.js";
import { byId, element, swatch } from "report/dom.js";
import { number } from "report/format.js";
import { grouping } from "report/grouping.js";
import { page } from "report/page.js";
import { state, update } from "report/state.js";

/**
 * A layer's key: a `title`, `entries` for labels and for grey, and a `ramp` for numbers.
 * An entry without a `label` cannot be chosen.
 */
export function keyOf({ layer, limits, view, pieces }) {
  const title = [layer.title, view.sheets.length === 1 && fullTitle(view.sheets[0])].filter(Boolean).join(", ");
  const isGene = layer.group === "Gene";
  const lack = isGene ? "not measured, or no counts at all" : limits ? "no value" : "no label";
  const grey = isGene || pieces.some(({ hasGaps }) => hasGaps) ? [{ text: `Grey: ${lack}`, colour: page.missing }] : [];
  if (!limits) {
    const entries = layer.names.map((text, code) => ({
      label: layer.groups?.[code].key ?? text,
      text,
      colour: layer.colours[code],
    }));
    return { title, entries: [...entries, ...grey] };
  }
  const [low, high] = limits;
  // Codes stand for values to within a 250th of their range.
  const slack = (high - low) / 100;
  const isUnder = pieces.some(({ range }) => range?.[0] < low - slack);
  const isOver = pieces.some(({ range }) => range?.[1] > high + slack);
  const ramp = {
    low: `${isUnder ? "≤ " : ""}${number(low)}`,
    high: [isOver && "≥", number(high), layer.unit].filter(Boolean).join(" ") + (isUnder || isOver ? ", clipped" : ""),
    colours: layer.colours,
  };
  return { title, entries: grey, ramp };
}

function captionOf({ layer, view }) {
  const reduced = view.sheets.map((sheet) => sheet.places[layer.places]).find(Boolean);
  const shrink = Math.max(...view.sheets.map(({ scan }) => scan?.shrink ?? 1));
  const scaled = shrink > 1.05 && `The scan is scaled down ${shrink.toFixed(1)} times to fit this file.`;
  const advice = (reduced || scaled) && !page.served && "“spatialmodel view” has it all.";
  const isAsFitted = ["confidence", "zones"].includes(layer.id) && !grouping().isFitted;
  const before = isAsFitted && "This map is of the domains as they were, before you merged or divided them.";
  return [before, scaled, reduced, advice, layer.caption].filter(Boolean).join(" ");
}

let shown = "";

/** Without an overlay, there is no key. */
export function showLegend(overlay) {
  const key = overlay ? keyOf(overlay) : { title: "", entries: [] };
  byId("caption").textContent = overlay ? captionOf(overlay) : "";
  // Building the key again would take the keyboard's focus from it.
  if (JSON.stringify(key) !== shown) {
    shown = JSON.stringify(key);
    const parts = [...(key.ramp ? [rampOf(key.ramp)] : []), ...key.entries.map(entryOf)];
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

function entryOf({ label, text, colour }) {
  if (label === undefined) return element("span", { class: "small" }, swatch(colour), text);
  const button = element("button", { class: "link", value: label }, swatch(colour), text);
  button.addEventListener("click", () => update({ focus: state.focus === label ? null : label }));
  return button;
}
