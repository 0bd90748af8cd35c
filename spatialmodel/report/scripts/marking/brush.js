// Turns clicks and strokes on the map into marks.

import { isBrushing, pointOf } from "report/camera.js";
import { byId, newCanvas } from "report/dom.js";
import { currentView, paintOver, paintSoon } from "report/map.js";
import { canEdit, colourOf, edit, fail, marks } from "report/marking/store.js";
import { placeAt, placesOn } from "report/sheets.js";
import { state, update, watch } from "report/state.js";

// In pixels of CSS: a press that strays no farther is a click, and not a drag of the map.
const MOST_CLICK_TRAVEL = 5;

let stroke = null;

function trace(context, { points, radius }) {
  Object.assign(context, { lineWidth: 2 * radius, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  // A line of no length would not be drawn.
  context.moveTo(points[0].x + 0.01, points[0].y);
  for (const { x, y } of points) context.lineTo(x, y);
  context.stroke();
}

function drawStroke(context) {
  if (!stroke?.radius) return;
  context.strokeStyle = `${state.tool === "erase" ? "#ffffff" : colourOf(state.chosen)}aa`;
  trace(context, stroke);
}

/** A function that tells whether a pixel lies under a stroke. */
function coverOf({ width, height }, drawn) {
  const context = newCanvas(width, height).getContext("2d");
  trace(context, drawn);
  const { data } = context.getImageData(0, 0, width, height);
  return (x, y) => x >= 0 && x < width && data[4 * (Math.floor(y) * width + Math.floor(x)) + 3] > 127;
}

/** For each sheet, the places under a stroke or, failing those, the one at which it began. */
async function placesUnder(view, drawn) {
  const covers = drawn.radius ? coverOf(view, drawn) : null;
  const [start] = drawn.points;
  const found = [];
  for (const { number, left, top, scale } of view.sheets) {
    const all = await placesOn(number, "marks");
    const step = all.step * scale;
    const places = [];
    for (let i = 0; covers && i < all.x.length; i++) {
      if (covers(left + all.x[i] * step, top + all.y[i] * step)) places.push(i);
    }
    const nearest = places.length ? null : placeAt(all, (start.x - left) / scale, (start.y - top) / scale);
    if (nearest !== null) places.push(nearest);
    if (places.length) found.push({ sheet: number, places });
  }
  return found;
}

async function commit(drawn) {
  const name = marks.classes[state.chosen]?.name;
  const isErasing = state.tool === "erase";
  if (!isErasing && name === undefined) {
    byId("new-class").focus();
    return update({ message: "Name a class first." });
  }
  const at = await placesUnder(currentView(), drawn);
  if (!at.length) return update({ message: "Nothing was measured there." });
  await edit(isErasing ? { do: "erase", at } : { do: "mark", at, name });
}

function setUpCursor(canvas) {
  const cursor = byId("cursor");
  canvas.addEventListener("pointermove", (event) => {
    cursor.hidden = !isBrushing();
    cursor.style.translate = `${event.offsetX - state.brush}px ${event.offsetY - state.brush}px`;
  });
  canvas.addEventListener("pointerleave", () => cursor.setAttribute("hidden", ""));
  watch(["brush", "tool", "marking", "asking"], () => {
    cursor.style.width = `${2 * state.brush}px`;
    canvas.style.cursor = state.marking && !state.asking ? "crosshair" : "";
  });
}

export function setUpBrush() {
  const canvas = byId("canvas");
  setUpCursor(canvas);
  paintOver(drawStroke);
  canvas.addEventListener("pointerdown", (event) => {
    // A second finger means a pinch.
    const isMarking = event.isPrimary && event.button === 0 && canEdit() && !state.asking;
    const radius = isBrushing() ? state.brush * currentView().ratio : 0;
    stroke = isMarking ? { points: [pointOf(event, canvas)], radius } : null;
    paintSoon();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!stroke || !event.buttons) return;
    const point = pointOf(event, canvas);
    const travel = Math.hypot(point.x - stroke.points[0].x, point.y - stroke.points[0].y) / currentView().ratio;
    if (stroke.radius) stroke.points.push(point);
    else if (travel > MOST_CLICK_TRAVEL) stroke = null;
    paintSoon();
  });
  canvas.addEventListener("pointerup", () => {
    if (stroke) commit(stroke).catch(fail).finally(paintSoon);
    stroke = null;
  });
  canvas.addEventListener("pointercancel", () => {
    stroke = null;
    paintSoon();
  });
}
