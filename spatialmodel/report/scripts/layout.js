// Where each shown sheet lies on the canvas. Sheets are laid out in one plane, over which the camera moves.

import { gathered, originOf, sheetOrder } from "report/cohort.js";
import { sum } from "report/grouping.js";
import { page } from "report/page.js";
import { SIDE_BY_SIDE, state } from "report/state.js";

const GAP = 1.06;
const MOST_STRETCH = 1.8;
// A line of writing above the sheets, in pixels of CSS, and the most of the height that such lines may take.
const LINE = 17;
const MOST_WRITING = 0.4;
export const SCALE_BAR_HEIGHT = 36;

export const shownSheets = () => (state.sheet === SIDE_BY_SIDE ? sheetOrder : [state.sheet]);

/** Rows of at most `columns` sheets. A donor's sheets stay together wherever they fit in one row. */
function rowsOf(origins, columns) {
  const rows = [[]];
  for (const sheets of origins) {
    const room = columns - rows.at(-1).length;
    if (sheets.length > room && room < columns) rows.push([]);
    for (const sheet of sheets) {
      if (rows.at(-1).length === columns) rows.push([]);
      rows.at(-1).push(sheet);
    }
  }
  return rows;
}

/**
 * The sheets in a grid, with a `unit` for each: its coordinates' length in the plane. Above each is room for its title,
 * and above each of the `blocks` of one donor's sheets, room for theirs. A `footer`, in pixels of CSS, stays free below.
 */
function arranged(width, height, ratio, numbers, footer) {
  const sheets = numbers.map((number) => ({ number, ...page.sheets[number] }));
  // Sections of known scale are drawn to one scale. Others may be in any units, so they are drawn to one size.
  const inMicrons = sheets.every((sheet) => sheet.microns);
  for (const sheet of sheets) sheet.unit = inMicrons ? sheet.microns : 1 / Math.max(sheet.width, sheet.height);
  const gap = sheets.length > 1 ? GAP : 1;
  const widest = gap * Math.max(...sheets.map((sheet) => sheet.width * sheet.unit));
  const heightOf = (row) => gap * Math.max(...row.map((sheet) => sheet.height * sheet.unit));
  const hasOrigins = sheets.length > 1 && sheets.some(originOf);
  const lines = Number(sheets.length > 1) + Number(hasOrigins);
  const origins = gathered(sheets, originOf);
  const below = Math.min(footer * ratio, height / 4);
  const grids = sheets.map((_, i) => {
    const rows = rowsOf(origins, i + 1);
    const columns = Math.max(...rows.map((row) => row.length));
    const writing = Math.min(rows.length * lines * LINE * ratio, MOST_WRITING * height);
    const fit = Math.min(width / (columns * widest), (height - writing - below) / sum(rows.map(heightOf)));
    return { rows, columns, fit, above: writing / rows.length / fit };
  });
  const { rows, columns, fit, above } = grids.reduce((best, other) => (other.fit > best.fit ? other : best));
  // What width is spare makes room for the writing.
  const cellWidth = lines ? Math.min(width / fit / columns, MOST_STRETCH * widest) : widest;
  const blocks = [];
  let y = 0;
  for (const row of rows) {
    for (const [column, sheet] of row.entries()) {
      sheet.x = (column + 0.5) * cellWidth - (sheet.width * sheet.unit) / 2;
      sheet.y = y + above;
    }
    for (const block of hasOrigins ? gathered(row, originOf) : []) {
      blocks.push({ x: row.indexOf(block[0]) * cellWidth, y, width: block.length * cellWidth, sheet: block[0] });
    }
    y += above + heightOf(row);
  }
  return {
    width: columns * cellWidth,
    height: y + below / fit,
    fit,
    sheets,
    blocks,
    inMicrons,
    cellWidth,
    line: above / (lines || 1),
  };
}

// Finding the best grid takes long with many sheets, and the view is asked for at each move of the pointer.
let last = {};

function planeOf(...asked) {
  const key = JSON.stringify(asked);
  if (key !== last.key) last = { key, plane: arranged(...asked) };
  return last.plane;
}

/** The view of a canvas of this size in pixels, of which `ratio` make one of CSS. By default it is the reader's. */
export function viewOf(
  width,
  height,
  ratio,
  numbers = shownSheets(),
  chosen = state.camera,
  footer = SCALE_BAR_HEIGHT,
) {
  const plane = planeOf(width, height, ratio, numbers, footer);
  const camera = chosen ?? { x: plane.width / 2, y: plane.height / 2, zoom: 1 };
  const scale = plane.fit * camera.zoom;
  const left = width / 2 - camera.x * scale;
  const top = height / 2 - camera.y * scale;
  const sheets = plane.sheets.map((sheet) => ({
    ...sheet,
    left: left + sheet.x * scale,
    top: top + sheet.y * scale,
    scale: scale * sheet.unit,
  }));
  return { width, height, ratio, plane, camera, scale, left, top, sheets };
}

/** The whole pixels of the canvas that a sheet covers, and where the sheet lies in them. Null if there are none. */
export function frameOf(view, sheet) {
  const x = Math.max(Math.floor(sheet.left), 0);
  const y = Math.max(Math.floor(sheet.top), 0);
  const width = Math.min(Math.ceil(sheet.left + sheet.width * sheet.scale), view.width) - x;
  const height = Math.min(Math.ceil(sheet.top + sheet.height * sheet.scale), view.height) - y;
  if (width <= 0 || height <= 0) return null;
  return { x, y, width, height, left: sheet.left - x, top: sheet.top - y, scale: sheet.scale };
}
