// Where each shown sheet lies on the canvas. Sheets are laid out in one plane, over which the camera moves.

import { page } from "report/page.js";
import { SIDE_BY_SIDE, state } from "report/state.js";

const GAP = 1.12;

export const shownSheets = () => (state.sheet === SIDE_BY_SIDE ? [...page.sheets.keys()] : [state.sheet]);

/** The sheets in a grid, with a `unit` for each: its coordinates' length in the plane. */
export function arranged(width, height) {
  const sheets = shownSheets().map((number) => ({ number, ...page.sheets[number] }));
  // Sections of known scale are drawn to one scale. Others may be in any units, so they are drawn to one size.
  const inMicrons = sheets.every((sheet) => sheet.microns);
  for (const sheet of sheets) sheet.unit = inMicrons ? sheet.microns : 1 / Math.max(sheet.width, sheet.height);
  const gap = sheets.length > 1 ? GAP : 1;
  const cellWidth = gap * Math.max(...sheets.map((sheet) => sheet.width * sheet.unit));
  const cellHeight = gap * Math.max(...sheets.map((sheet) => sheet.height * sheet.unit));
  const grids = sheets.map((_, i) => {
    const size = { width: (i + 1) * cellWidth, height: Math.ceil(sheets.length / (i + 1)) * cellHeight };
    return { columns: i + 1, ...size, fit: Math.min(width / size.width, height / size.height) };
  });
  const grid = grids.reduce((best, other) => (other.fit > best.fit ? other : best));
  for (const [i, sheet] of sheets.entries()) {
    sheet.x = ((i % grid.columns) + 0.5) * cellWidth - (sheet.width * sheet.unit) / 2;
    sheet.y = (Math.floor(i / grid.columns) + 0.5) * cellHeight - (sheet.height * sheet.unit) / 2;
  }
  return { ...grid, sheets, inMicrons, cellWidth, cellHeight };
}

/** The present view of a canvas of this size in pixels, of which `ratio` make one of CSS. */
export function viewOf(width, height, ratio) {
  const plane = arranged(width, height);
  const camera = state.camera ?? { x: plane.width / 2, y: plane.height / 2, zoom: 1 };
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
