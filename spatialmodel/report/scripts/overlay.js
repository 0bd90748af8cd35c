// Colours the chosen layer for one view.

import { remembered } from "report/assets.js";
import { labelColours, limitsFor, valueColours } from "report/colours.js";
import { domains, isInFocus, layerOf } from "report/layers.js";
import { frameOf, shownSheets } from "report/layout.js";
import { LEARNT } from "report/marking/learnt.js";
import { outlined } from "report/outlines.js";
import { page } from "report/page.js";
import { filled, locate } from "report/raster.js";
import { mapOf } from "report/sheets.js";
import { state } from "report/state.js";

// Past this, a server would take too long to read a gene in the sections that are not shown.
const MOST_SERVED_LOCATIONS = 2_000_000;
const LEAST_CELL_PIXELS = 7;
// A new name or another layer leaves the outlines as they are.
const keptLines = remembered(page.sheets.length);

/** The ends of a layer's scale, which all sections share. Null for labels. */
async function limitsOf(layer) {
  if (layer.limits || layer.names.length || layer.groups || !layer.asset) return layer.limits ?? null;
  const sheets = page.served && page.locations > MOST_SERVED_LOCATIONS ? shownSheets() : [...page.sheets.keys()];
  return limitsFor((await Promise.all(sheets.map((sheet) => mapOf(sheet, layer)))).filter(Boolean));
}

/** The part of a sheet that a frame shows, with the places that reach into it. */
function boxOf({ pitch }, { width, height, left, top, scale }) {
  const margin = 2 * pitch;
  return [
    -left / scale - margin,
    -top / scale - margin,
    (width - left) / scale + margin,
    (height - top) / scale + margin,
  ];
}

/** Whoever marks cells without an image must see them one by one, and the gaps between them. */
function asSeen(places, { scan, isLattice, pitch, scale }, { ratio }) {
  const showsCells = state.marking && !scan && !isLattice && pitch * scale > LEAST_CELL_PIXELS * ratio;
  return showsCells ? { ...places, reach: places.reach / 3.5 } : places;
}

/**
 * For each sheet in view: its `frame`, canvases of the layer (`fill`) and of the domains' outlines (`lines`), whether it
 * `hasGaps`, and the `range` of its values.
 */
export async function overlayOf(view) {
  const layer = layerOf(state.layer);
  const { sheet: shown } = state;
  const isShown = layer.names.map((_, code) => isInFocus(layer, code));
  const onlyLines = layer.id === "outlines";
  const bordered = layer.id === LEARNT ? layer : domains && layerOf("domains");
  const withLines = bordered && (state.outlines || onlyLines);
  const limits = await limitsOf(layer);

  async function draw(sheet, frame) {
    const inView = { box: boxOf(sheet, frame), share: 1 / framed.length };
    const map = onlyLines ? null : await mapOf(sheet.number, layer, inView);
    const borders = withLines ? await mapOf(sheet.number, bordered, inView) : null;
    const piece = { frame, isOnImage: Boolean(sheet.scan) };
    if (map) {
      const colours = limits ? valueColours(layer, map.values, limits) : labelColours(layer, (code) => isShown[code]);
      piece.fill = filled(locate(asSeen(map.places, sheet, view), frame), map.codes, colours, frame);
      piece.hasGaps = !layer.codesOn && map.codes.includes(0);
      piece.range = map.values && [map.values[1], map.values.at(-1)];
    }
    if (borders) {
      const colours = onlyLines ? layer.colours.map((colour, code) => (isShown[code] ? colour : null)) : null;
      const trace = async () => outlined(borders, frame, sheet, view.ratio, colours);
      const key = JSON.stringify([sheet.number, bordered.asset, bordered.codes, frame, view.ratio, colours]);
      piece.lines = await (bordered.codesOn ? trace() : keptLines(key, trace));
    }
    return piece;
  }

  const framed = view.sheets.map((sheet) => [sheet, frameOf(view, sheet)]).filter(([, frame]) => frame);
  const pieces = await Promise.all(framed.map(([sheet, frame]) => draw(sheet, frame)));
  return { view, layer, limits, pieces, sheet: shown };
}

/** Draw an overlay on a `view`, stretched if the camera has moved since it was made. */
export function drawOverlay(context, view, overlay) {
  const factor = view.scale / overlay.view.scale;
  // Nuclei are small enough to leave the image in view.
  const opacity = Math.min(state.opacity / (overlay.layer.id === "nuclei" ? 50 : 100), 1);
  context.save();
  context.translate(view.left - factor * overlay.view.left, view.top - factor * overlay.view.top);
  context.scale(factor, factor);
  for (const { frame, isOnImage, fill, lines } of overlay.pieces) {
    context.globalAlpha = isOnImage ? opacity : 1;
    if (fill) context.drawImage(fill, frame.x, frame.y);
    context.globalAlpha = 1;
    if (lines) context.drawImage(lines, frame.x, frame.y);
  }
  context.restore();
}
