// The controls above the map.

import { byId, element } from "report/dom.js";
import { geneLayerId, layerOf, layers } from "report/layers.js";
import { LEARNT } from "report/marking/learnt.js";
import { page } from "report/page.js";
import { hasImage, state, update, watch } from "report/state.js";

const MOST_SUGGESTIONS = 20;

function setUpLayers() {
  const menu = byId("layer");
  const gene = element("option");
  for (const group of new Set(layers.map((layer) => layer.group))) {
    const own = layers.filter((layer) => layer.group === group);
    menu.append(element("optgroup", { label: group }, ...own.map(({ id, title }) => new Option(title, id))));
  }
  menu.append(gene);
  watch(["marking"], () =>
    menu.querySelector(`[value="${LEARNT}"]`)?.parentNode.toggleAttribute("hidden", !state.marking),
  );
  menu.addEventListener("change", () => update({ layer: menu.value, focus: null }));
  watch(["layer"], () => {
    const layer = layerOf(state.layer);
    const isGene = layer.group === "Gene";
    Object.assign(gene, { hidden: !isGene, value: isGene ? layer.id : "", text: layer.title });
    menu.value = state.layer;
    byId("gene").value = isGene ? layer.title : "";
  });
}

function setUpGenes() {
  const box = byId("gene");
  const { names } = page.genes;
  box.hidden = !names.length;
  box.addEventListener("input", () => {
    const typed = box.value.trim().toLowerCase();
    const found = typed ? names.filter((name) => name.toLowerCase().startsWith(typed)) : [];
    byId("gene-names").replaceChildren(...found.slice(0, MOST_SUGGESTIONS).map((name) => new Option(name)));
  });
  box.addEventListener("change", () => {
    const typed = box.value.trim();
    const gene = names.includes(typed) ? typed : names.find((name) => name.toLowerCase() === typed.toLowerCase());
    if (typed) update({ layer: geneLayerId(gene ?? typed), focus: null });
  });
}

function setUpSections() {
  const menu = byId("sheet");
  const show = (sheet) => update({ sheet, camera: null });
  const { length } = page.sheets;
  menu.addEventListener("change", () => show(Number(menu.value)));
  byId("next").addEventListener("click", () => show((state.sheet + 1) % length));
  byId("previous").addEventListener("click", () => show((Math.max(state.sheet, 0) + length - 1) % length));
  watch(["sheet"], () => {
    menu.value = state.sheet;
  });
}

/** Tie a control's property to the part of the state that has the control's id as its name. */
export function tie(id, property) {
  const control = byId(id);
  control.addEventListener("input", () => update({ [id]: control[property] }));
  watch([id], () => {
    control[property] = state[id];
  });
}

export function setUpControls() {
  setUpLayers();
  setUpGenes();
  setUpSections();
  byId("fading").hidden = !hasImage;
  tie("opacity", "valueAsNumber");
  tie("outlines", "checked");
  tie("tags", "checked");
}
