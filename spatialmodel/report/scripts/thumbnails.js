// The small map on each module's card, of the section in view.

import { valueColours } from "report/colours.js";
import { all } from "report/dom.js";
import { layerOf } from "report/layers.js";
import { page } from "report/page.js";
import { filled, locate } from "report/raster.js";
import { mapOf } from "report/sheets.js";
import { state, watch } from "report/state.js";

const SIDE = 240;

async function draw() {
  const shown = state.sheet;
  const number = Math.max(shown, 0);
  const sheet = page.sheets[number];
  const scale = SIDE / Math.max(sheet.width, sheet.height);
  const frame = {
    width: Math.ceil(sheet.width * scale),
    height: Math.ceil(sheet.height * scale),
    left: 0,
    top: 0,
    scale,
  };
  let nearest = null;
  for (const canvas of all("[data-thumbnail]")) {
    const layer = layerOf(canvas.dataset.thumbnail);
    const { places, codes, values } = await mapOf(number, layer);
    if (state.sheet !== shown) return;
    nearest ??= locate(places, frame);
    Object.assign(canvas, { width: frame.width, height: frame.height, title: sheet.title });
    canvas.getContext("2d").drawImage(filled(nearest, codes, valueColours(layer, values, layer.limits), frame), 0, 0);
  }
}

export const setUpThumbnails = () => watch(["sheet"], draw);
