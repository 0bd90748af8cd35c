// A click on a gene, module, domain, zone, piece or section, anywhere on the page, shows it on the tissue.

import { moduleLayerId, showGene } from "report/layers.js";
import { lookAt } from "report/map.js";
import { page } from "report/page.js";
import { state, update } from "report/state.js";
import { tables } from "report/tables.js";

const ON_THE_MAP = {
  gene: showGene,
  module: (module) => update({ layer: moduleLayerId(module), focus: null }),
  layer: (layer) => update({ layer, focus: null }),
  nuclei: (name) => update({ layer: "nuclei", focus: name }),
  sheet: (sheet) => update({ sheet: Number(sheet), camera: null }),
  zone: (place) => goTo(JSON.parse(place), "zones"),
  piece: (place) => goTo(JSON.parse(place), "domains"),
  domain: (domain) => {
    const layer = state.layer === "outlines" ? "outlines" : "domains";
    update({ layer, focus: state.layer === layer && state.focus === domain ? null : domain });
  },
};

const LINKS = [...Object.keys(ON_THE_MAP), "members"].map((kind) => `[data-${kind}]`).join();

function goTo({ sheet, x, y, extent }, layer) {
  update({ layer, focus: null, tags: true });
  lookAt({ sheet, x, y }, 1.3 * extent + 12 * page.sheets[sheet].pitch);
}

/** Filter a table. With `enter`, also go there, so that Tab moves on to its rows. */
function lookUp(table, choices, enter) {
  table?.choose({ search: "", menus: {}, significant: false, ...choices });
  if (!table || !enter) return;
  table.root.scrollIntoView();
  table.find("table").focus({ preventScroll: true });
}

function follow(event) {
  const link = event.target.closest(LINKS);
  if (!link) return;
  const { gene, members } = link.dataset;
  if (members !== undefined) return lookUp(tables.get("module-genes"), { menus: { module: members } }, true);
  const kind = Object.keys(ON_THE_MAP).find((name) => name in link.dataset);
  ON_THE_MAP[kind](link.dataset[kind]);
  // A gene's chip also finds its tests. A reader who uses the keyboard wants to go on there.
  const isChip = kind === "gene" && !link.closest("[data-table]");
  const tests = [...tables.values()].find(({ root }) => root.closest("#markers")) ?? tables.get("module-genes");
  if (isChip) lookUp(tests, { search: gene }, event.detail === 0);
}

export function setUpLinks() {
  document.addEventListener("click", follow);
}
