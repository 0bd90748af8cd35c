// The slider that cuts the tree of domains.

import { byId } from "report/dom.js";
import { page } from "report/page.js";
import { state, update, watch } from "report/state.js";

export function setUpTree() {
  const slider = byId("cut");
  if (!slider) return;
  slider.addEventListener("input", () => update({ layer: "tree", cut: slider.valueAsNumber, focus: null }));
  watch(["cut"], () => {
    slider.value = state.cut;
    byId("cut-count").textContent = state.cut;
    byId("cut-line").setAttribute("transform", `translate(${page.tree.cuts[state.cut - 1].x})`);
  });
}
