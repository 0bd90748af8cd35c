// Keeps the canvas in step with the state. While the camera moves, the last overlay is stretched; a sharp one
// follows once it rests.

import { setUpCamera } from "report/camera.js";
import { byId, newCanvas } from "report/dom.js";
import { GROUPING } from "report/grouping.js";
import { viewOf } from "report/layout.js";
import { showLegend } from "report/legend.js";
import { drawLettering, scaleBarsOf } from "report/lettering.js";
import { LEARNT } from "report/marking/learnt.js";
import { drawOverlay, overlayOf } from "report/overlay.js";
import { page } from "report/page.js";
import { savePicture } from "report/picture.js";
import { drawScan, loadTiles } from "report/scan.js";
import { state, update, watch } from "report/state.js";
import { setUpTooltip } from "report/tooltip.js";

const REST_MILLISECONDS = 90;
// How long the last layer may stay while the next one loads.
const PATIENCE_MILLISECONDS = 150;
// After a failure the map is tried again, each time after twice the wait, so many times.
const RETRY_MILLISECONDS = 400;
const MOST_RETRIES = 7;
const MOST_PIXEL_RATIO = 2;
// A saved figure's width in pixels, and how many of those make one of CSS: 13 px become 9 points at 17 cm.
const FIGURE_WIDTH = 2_400;
const FIGURE_RATIO = 3.4;

const canvas = byId("canvas");
let ratio = 1;
let overlay = null;
let latest = null;
let failures = 0;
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

function draw(target, view, layered) {
  const context = target.getContext("2d");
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
  if (layered?.sheet !== state.sheet) return;
  drawOverlay(context, view, layered);
  for (const painter of painters) {
    context.save();
    painter(context, view);
    context.restore();
  }
  drawLettering(context, view, layered.layer);
}

function paint() {
  const view = currentView();
  draw(canvas, view, overlay);
  const [bar] = scaleBarsOf(view);
  canvas.setAttribute("aria-description", bar ? `Scale bar: ${bar.text}` : "");
}

/** Draw the view anew at the size of a figure. A whole plane gets its own shape, and a part that of the screen. */
async function saveFigure() {
  const shape = state.camera ? canvas : viewOf(FIGURE_WIDTH, FIGURE_WIDTH, FIGURE_RATIO).plane;
  const height = Math.round(FIGURE_WIDTH * Math.min(shape.height / shape.width, 2));
  const view = viewOf(FIGURE_WIDTH, height, FIGURE_RATIO);
  const figure = newCanvas(view.width, view.height);
  const [layered] = await Promise.all([overlayOf(view), ...loadTiles(view)]);
  draw(figure, view, layered);
  savePicture(figure, layered);
}

export function paintSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(paint);
}

function setBusy(isBusy) {
  byId("map").setAttribute("aria-busy", isBusy);
}

function tellOf(error, what) {
  const advice = page.served ? "Is “spatialmodel view” still running?" : "The file may be damaged.";
  byId("caption").textContent = `${what} ${advice} (${error.message})`;
}

/** The last layer must not pass for the one that was asked for. */
function dropOldLayer() {
  if (!overlay || overlay.layer.id === state.layer) return;
  overlay = null;
  showLegend(null);
  paint();
}

async function sharpen() {
  clearTimeout(resting);
  const view = currentView();
  latest = view;
  setBusy(true);
  const patience = setTimeout(dropOldLayer, PATIENCE_MILLISECONDS);
  try {
    const tiles = Promise.allSettled(loadTiles(view).map((loaded) => loaded.then(paintSoon)));
    const made = await overlayOf(view);
    if (latest !== view) return;
    overlay = made;
    showLegend(overlay);
    paint();
    const failed = (await tiles).find(({ status }) => status === "rejected");
    paint();
    if (failed) throw failed.reason;
    failures = 0;
  } catch (error) {
    if (latest !== view) return;
    dropOldLayer();
    tellOf(error, "The map could not be drawn in full.");
    if (page.served && failures < MOST_RETRIES) resting = setTimeout(sharpen, RETRY_MILLISECONDS * 2 ** failures++);
  } finally {
    clearTimeout(patience);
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
  if (!canvas.clientWidth) return false;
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
  byId("save-view").addEventListener("click", () =>
    saveFigure().catch((error) => tellOf(error, "The figure could not be made.")),
  );
  watch(["camera"], sharpenAtRest);
  watch(["opacity", "tags"], paintSoon);
  // After an answer, it is the view of the next question that is drawn.
  watch(["marks"], () => state.layer === LEARNT && (!state.asking || state.question) && sharpen());
  return watch(["layer", "focus", "sheet", "outlines", "marking", ...GROUPING], sharpen);
}
