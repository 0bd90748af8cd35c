// Draws the marks on the map, and the ring around a question.

import { shownSheets } from "report/layout.js";
import { paintOver, paintSoon } from "report/map.js";
import { colourOf, fail, marks, marksOn } from "report/marking/store.js";
import { placesOn } from "report/sheets.js";
import { state, watch } from "report/state.js";

// Past this many in view, marks are squares, which are far quicker to draw.
const MOST_DISCS = 3_000;
// From this distance apart, in pixels of CSS, every spot gets a dot.
const LEAST_DOTTED_PITCH = 16;

let loaded = new Map();

async function load() {
  if (!state.marking || marks.isLost) return paintSoon();
  const { revision } = marks;
  const own = async (sheet) => [sheet, { ...(await marksOn(sheet)), all: await placesOn(sheet, "marks") }];
  const pins = await Promise.all(shownSheets().map(own));
  if (revision === marks.revision) loaded = new Map([...loaded, ...pins]);
  paintSoon();
}

/** The pixels of those of some places that are in view, each with its position in the list. */
function inView(view, sheet, { x, y, step }, places = x.keys()) {
  const found = [];
  let position = 0;
  for (const place of places) {
    const left = sheet.left + x[place] * step * sheet.scale;
    const top = sheet.top + y[place] * step * sheet.scale;
    if (left >= 0 && top >= 0 && left <= view.width && top <= view.height) found.push([left, top, position]);
    position += 1;
  }
  return found;
}

function drawDiscs(context, pixels, radius, colourAt) {
  for (const [x, y, position] of pixels) {
    context.fillStyle = colourAt(position);
    if (pixels.length > MOST_DISCS) context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
    else {
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fill();
    }
  }
}

function drawPins(context, view, sheet, { all, places, codes }) {
  const { ratio } = view;
  const pitch = (sheet.pitch * sheet.scale) / ratio;
  if (pitch > LEAST_DOTTED_PITCH && sheet.isLattice) {
    drawDiscs(context, inView(view, sheet, all), 1.5 * ratio, () => "#1c243080");
  }
  const pixels = inView(view, sheet, all, places);
  const radius = ratio * Math.min(Math.max(0.3 * pitch, 3), 6);
  // Rim by rim, so that the marks of a stroke run together.
  drawDiscs(context, pixels, radius + 2.5 * ratio, () => "#1c2430");
  drawDiscs(context, pixels, radius + 1.5 * ratio, () => "#fff");
  drawDiscs(context, pixels, radius, (position) => colourOf(codes[position]));
}

export function drawRing(context, x, y, radius, ratio) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  for (const [colour, width] of [
    ["#1c2430", 5],
    ["#ffe600", 2.5],
  ]) {
    context.strokeStyle = colour;
    context.lineWidth = width * ratio;
    context.stroke();
  }
}

function draw(context, view) {
  if (!state.marking) return;
  for (const sheet of view.sheets) {
    if (loaded.has(sheet.number)) drawPins(context, view, sheet, loaded.get(sheet.number));
    if (state.question?.sheet !== sheet.number) continue;
    const { x, y } = state.question;
    const radius = Math.max((sheet.isLattice ? 0.3 : 0.8) * sheet.pitch * sheet.scale, 14 * view.ratio);
    drawRing(context, sheet.left + x * sheet.scale, sheet.top + y * sheet.scale, radius, view.ratio);
  }
}

export function setUpPins() {
  paintOver(draw);
  watch(["marks", "sheet", "marking"], () => load().catch(fail));
  watch(["question"], paintSoon);
}
