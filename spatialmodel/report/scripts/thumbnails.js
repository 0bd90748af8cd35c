// The small map on each module's card. A cohort's shows its sections side by side.

import { origins, sheetOrder } from "report/cohort.js";
import { valueColours } from "report/colours.js";
import { all, element } from "report/dom.js";
import { layerOf } from "report/layers.js";
import { frameOf, viewOf } from "report/layout.js";
import { drawTitles } from "report/lettering.js";
import { filled, locate } from "report/raster.js";
import { mapOf } from "report/sheets.js";

const SIDE = 240;
const MOST_SHEETS = 12;
// A cohort's is twice as wide, and its writing smaller than the map's.
const WRITING = 1.5;

/** If there are too many: a sheet of each donor before a second of any, and evenly over the donors. */
function chosenSheets() {
  const stride = Math.max(origins.length / MOST_SHEETS, 1);
  const spread = Array.from(
    { length: Math.min(origins.length, MOST_SHEETS) },
    (_, i) => origins[Math.floor(i * stride)],
  );
  const ranked = spread.flatMap((sheets) => sheets.map(({ number }, rank) => ({ number, rank })));
  const kept = ranked.sort((a, b) => a.rank - b.rank).slice(0, MOST_SHEETS);
  return sheetOrder.filter((number) => kept.some((own) => own.number === number));
}

export async function setUpThumbnails() {
  const numbers = chosenSheets();
  const side = numbers.length > 1 ? 2 * SIDE : SIDE;
  const { plane } = viewOf(side, side, WRITING, numbers, null, 0);
  const view = viewOf(side, Math.ceil(plane.height * plane.fit), WRITING, numbers, null, 0);
  for (const canvas of all("[data-thumbnail]")) {
    const layer = layerOf(canvas.dataset.thumbnail);
    const context = Object.assign(canvas, { width: view.width, height: view.height }).getContext("2d");
    canvas.classList.toggle("several", numbers.length > 1);
    if (numbers.length < sheetOrder.length) {
      canvas.after(element("span", { class: "small" }, `${numbers.length} of ${sheetOrder.length} sections`));
    }
    for (const sheet of view.sheets) {
      const frame = frameOf(view, sheet);
      const { places, codes, values } = await mapOf(sheet.number, layer);
      const colours = valueColours(layer, values, layer.limits);
      if (frame) context.drawImage(filled(locate(places, frame), codes, colours, frame), frame.x, frame.y);
    }
    drawTitles(context, view);
  }
}
