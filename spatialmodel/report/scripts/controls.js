// The controls above the map.

import { originOf, origins, sheetOrder } from "report/cohort.js";
import { byId, element } from "report/dom.js";
import { layerOf, layers, showGene } from "report/layers.js";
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
  watch(["layer", "notice"], () => {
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
    if (typed) showGene(gene ?? typed);
  });
}

function setUpSections() {
  const menu = byId("sheet");
  const show = (sheet) => update({ sheet, camera: null });
  for (const sheets of origins) {
    const options = sheets.map(({ title, number }) => new Option(title, number));
    const label = originOf(sheets[0]);
    menu.append(...(label ? [element("optgroup", { label }, ...options)] : options));
  }
  const position = () => sheetOrder.indexOf(state.sheet);
  menu.addEventListener("change", () => show(Number(menu.value)));
  byId("next").addEventListener("click", () => show(sheetOrder[(position() + 1) % sheetOrder.length]));
  byId("previous").addEventListener("click", () => show(sheetOrder.at(Math.max(position(), 0) - 1)));
  watch(["sheet"], () => {
    menu.value = state.sheet;
  });
}

/** What the map cannot show is said on it, until the reader moves on. */
function setUpNotice() {
  watch(["notice"], () => Object.assign(byId("notice"), { hidden: !state.notice, textContent: state.notice }));
  watch(["layer", "focus", "sheet", "camera"], () => state.notice && update({ notice: "" }));
}

function setUpFolding() {
  const button = byId("fold");
  button.addEventListener("click", () => update({ folded: !state.folded }));
  watch(["folded"], () => {
    document.body.classList.toggle("folded", state.folded);
    button.textContent = state.folded ? "Map" : "Hide";
    button.setAttribute("aria-expanded", !state.folded);
  });
  // Whatever is asked of the map opens it.
  watch(["layer", "sheet", "notice", "marking"], () => state.folded && update({ folded: false }));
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
  setUpNotice();
  setUpFolding();
  byId("fading").hidden = !hasImage;
  tie("opacity", "valueAsNumber");
  tie("outlines", "checked");
  tie("tags", "checked");
}
