// All that the reader has chosen. Controls and results are both drawn from it, so they always agree, and it is
// kept with the browser's history, so Back and Reload restore it.

import { page } from "report/page.js";

export const SIDE_BY_SIDE = -1;
export const hasImage = page.sheets.some((sheet) => sheet.scan);

const isLight = page.locations <= 300_000 && page.sheets.length <= 24;
export const firstLayer = page.layers[0]?.id ?? (page.genes.mapped ? `gene/${page.genes.names[0]}` : "image");
const initial = {
  layer: firstLayer,
  // The one label that is coloured, or null for all.
  focus: null,
  sheet: page.sheets.length > 1 && isLight ? SIDE_BY_SIDE : 0,
  // The point in the middle of the map, and the zoom over the view that fits. Null is that view.
  camera: null,
  opacity: hasImage ? 70 : 100,
  // The number of domains at which the tree is cut, or null for the domains as they are named.
  cut: null,
  outlines: false,
  tags: true,
  // Pairs of a domain's label and its new name.
  names: [],
  tables: {},
  marking: false,
  // The class and the tool that mark, and the brush's radius in pixels of CSS.
  chosen: 0,
  tool: "click",
  brush: 14,
};
// What a reload forgets. `marks` and `status` only announce news in `marking/store.js`.
const passing = { asking: false, question: null, message: "", notice: "", folded: false, marks: null, status: null };

// A page that was written again may have other layers and sections.
const edition = JSON.stringify([page.locations, page.sheets.length, page.layers.map(({ id, names }) => [id, names])]);
const saved = history.state?.edition === edition ? history.state.state : {};
export const state = { ...initial, ...saved, ...passing };

const watchers = [];
let saving;

/** Call `watcher` now, and whenever one of these parts of the state changes. */
export function watch(keys, watcher) {
  watchers.push({ keys, watcher });
  return watcher();
}

export function update(changes) {
  Object.assign(state, changes);
  clearTimeout(saving);
  // Browsers limit how often the history may be written, and a drag changes the camera at every frame.
  if ("camera" in changes || "opacity" in changes) saving = setTimeout(save, 200);
  else save();
  for (const { keys, watcher } of watchers) if (keys.some((key) => key in changes)) watcher();
}

function save() {
  history.replaceState({ edition, state }, "");
}

// A link within the page makes another entry in the history, which must hold the same state.
addEventListener("popstate", save);
addEventListener("beforeunload", save);
