// Renames domains all over the page, and saves the names for the command line.

import { saveCsv } from "report/csv.js";
import { all, byId } from "report/dom.js";
import { nameOf, state, update, watch } from "report/state.js";

export function setUpNames() {
  const boxes = all("[data-rename]");
  if (!boxes.length) return;
  for (const box of boxes) {
    box.value = new Map(state.names).get(box.dataset.rename) ?? "";
    box.addEventListener("input", () => {
      update({ names: boxes.map((own) => [own.dataset.rename, own.value.trim()]).filter(([, name]) => name) });
    });
  }
  byId("save-names").addEventListener("click", () => {
    const rows = boxes.map(({ dataset }) => [dataset.rename, nameOf(dataset.rename)]);
    saveCsv("domain_names", [["domain", "name"], ...rows]);
  });
  watch(["names"], () => {
    byId("naming").hidden = !state.names.length;
    for (const place of all("[data-name-of]")) place.textContent = nameOf(place.dataset.nameOf);
  });
}
