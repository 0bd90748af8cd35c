// Keeps the canvas in step with the state. While the camera moves, the last overlay is stretched; a sharp one
// follows once it rests.

import { setUpCamera } from "report/camera.js";
import { byId } from "report/dom.js";
import { viewOf } from "report/layout.js";
import { showLegend } from "report/legend.js";
import { drawLettering, scaleBarOf } from "report/lettering.js";
import { LEARNT } from "report/marking/learnt.js";
import { drawOverlay, overlayOf } from "report/overlay.js";
import { page } from "report/page.js";
import { savePicture } from "report/picture.js";
import { drawScan, loadTiles } from "report/scan.js";
import { state, update, watch } from "report/state.js";
import { setUpTooltip } from "report/tooltip.js";

const REST_MILLISECONDS = 90;
const MOST_PIXEL_RATIO = 2;

const canvas = byId("canvas");
const context = canvas.getContext("2d");
let ratio = 1;
let overlay = null;
let latest = null;
let resting;
let frame;
const painters = [];

export const currentView = () => viewOf(canvas.width, canvas.height, ratio);

/** Have `painter` draw on top of every picture of the map. It is given the context and the view. */
export const paintOver = (painter) => painters.push(painter);

/** Go to a point of a sheet, and show a square of this `side` around it. */
export function lookAt({ sheet, x, y }, side) {
  // The view is measured on the new sheet, but drawn only once.
  state.sheet = sheet;
  const { width, height, plane } = currentView();
  const [{ unit }] = plane.sheets;
  const zoom = Math.max(Math.min(width, height) / (side * unit) / plane.fit, 1);
  update({ sheet, camera: { x: x * unit, y: y * unit, zoom } });
}

function paint() {
  const view = currentView();
  context.fillStyle = "#fff";
  context.fillRect(0, 0, view.width, view.height);
  context.imageSmoothingQuality = "medium";
  for (const sheet of view.sheets.filter(({ scan }) => scan)) {
    context.save();
    if (view.sheets.length > 1) {
      // The slide around a section must not cover its neighbours.
      context.beginPath();
      context.rect(sheet.left, sheet.top, sheet.width * sheet.scale, sheet.height * sheet.scale);
      context.clip();
    }
    drawScan(context, view, sheet);
    context.restore();
  }
  if (overlay?.sheet !== state.sheet) return;
  drawOverlay(context, view, overlay);
  for (const painter of painters) {
    context.save();
    painter(context, view);
    context.restore();
  }
  drawLettering(context, view, overlay.layer);
  canvas.setAttribute("aria-description", view.plane.inMicrons ? `Scale bar: ${scaleBarOf(view).text}` : "");
}

export function paintSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(paint);
}

function setBusy(isBusy) {
  byId("map").setAttribute("aria-busy", isBusy);
}

async function sharpen() {
  clearTimeout(resting);
  const view = currentView();
  latest = view;
  setBusy(true);
  try {
    const tiles = Promise.all(loadTiles(view).map((loaded) => loaded.then(paintSoon)));
    const made = await overlayOf(view);
    if (latest !== view) return;
    overlay = made;
    showLegend(overlay);
    paint();
    await tiles;
    paint();
  } catch (error) {
    // The last layer must not pass for the one that was asked for.
    if (latest === view && overlay?.layer.id !== state.layer) {
      overlay = null;
      paint();
    }
    const advice = page.served ? "Is “spatialmodel view” still running?" : "The file may be damaged.";
    byId("caption").textContent = `The map could not be drawn. ${advice} (${error.message})`;
  }
  if (latest === view) setBusy(false);
}

function sharpenAtRest() {
  latest = null;
  setBusy(true);
  paintSoon();
  clearTimeout(resting);
  resting = setTimeout(sharpen, REST_MILLISECONDS);
}

/** Give the canvas a pixel for each of the screen's. Returns whether its size changed. */
function fitCanvas() {
  ratio = Math.min(devicePixelRatio, MOST_PIXEL_RATIO);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) =>
    Math.max(Math.round(size * ratio), 1),
  );
  if (width === canvas.width && height === canvas.height) return false;
  Object.assign(canvas, { width, height });
  return true;
}

/** Resolves once the first map is drawn. */
export function setUpMap() {
  fitCanvas();
  setUpCamera(canvas, currentView);
  setUpTooltip(canvas, currentView);
  // Paper has another width, but no time to draw: it gets the screen's picture.
  new ResizeObserver(() => !matchMedia("print").matches && fitCanvas() && sharpen()).observe(byId("stage"));
  byId("save-view").addEventListener("click", () => sharpen().then(() => savePicture(canvas, overlay)));
  watch(["camera"], sharpenAtRest);
  watch(["opacity", "tags"], paintSoon);
  // After an answer, it is the view of the next question that is drawn.
  watch(["marks"], () => state.layer === LEARNT && (!state.asking || state.question) && sharpen());
  return watch(["layer", "focus", "sheet", "outlines", "names", "cut", "marking"], sharpen);
}
