// Pans and zooms by wheel, mouse, touch, keyboard and buttons.

import { byId } from "report/dom.js";
import { state, update } from "report/state.js";

const LEAST_ZOOM = 0.5;
const STEP = 1.5;
const KEY_MOVES = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const KEY_ZOOMS = { "+": STEP, "=": STEP, "-": 1 / STEP };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Whether one finger, or the left button, draws on the map and does not move it. */
export const isBrushing = () => state.marking && !state.asking && state.tool !== "click";

/** An event's position in the canvas's own pixels. */
export function pointOf(event, canvas) {
  const box = canvas.getBoundingClientRect();
  return {
    x: ((event.clientX - box.left) * canvas.width) / box.width,
    y: ((event.clientY - box.top) * canvas.height) / box.height,
  };
}

/** The zoom at which one location, or else 60 pixels of the image, fill the map. */
function mostZoom({ plane, width }) {
  const finest = plane.sheets.map(
    (sheet) => sheet.unit * Math.min(3 * sheet.pitch, 60 * (sheet.scan?.step ?? Infinity)),
  );
  return Math.max(width / (Math.min(...finest) * plane.fit), 2);
}

/** Zoom by `factor`, and move what lay at the point `from` to the point `to`. */
function move(view, from, to, factor = 1) {
  const zoom = clamp(view.camera.zoom * factor, LEAST_ZOOM, mostZoom(view));
  const scale = view.plane.fit * zoom;
  const x = (from.x - view.left) / view.scale - (to.x - view.width / 2) / scale;
  const y = (from.y - view.top) / view.scale - (to.y - view.height / 2) / scale;
  update({ camera: { x: clamp(x, 0, view.plane.width), y: clamp(y, 0, view.plane.height), zoom } });
}

/** The middle of the fingers on the map, and their distance from it. */
function grip(pointers) {
  const points = [...pointers.values()];
  const mean = (value) => points.reduce((sum, point) => sum + value(point), 0) / points.length;
  const x = mean((point) => point.x);
  const y = mean((point) => point.y);
  return { x, y, spread: mean((point) => Math.hypot(point.x - x, point.y - y)) };
}

export function setUpCamera(canvas, currentView) {
  const pointers = new Map();
  const middle = () => ({ x: canvas.width / 2, y: canvas.height / 2 });
  const zoomAt = (point, factor) => move(currentView(), point, point, factor);

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 && !state.marking) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pointOf(event, canvas));
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = grip(pointers);
    pointers.set(event.pointerId, pointOf(event, canvas));
    const after = grip(pointers);
    if (isBrushing() && pointers.size === 1 && event.buttons === 1) return;
    move(currentView(), before, after, before.spread ? after.spread / before.spread : 1);
  });
  for (const end of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(end, (event) => pointers.delete(event.pointerId));
  }
  canvas.addEventListener("dblclick", (event) => state.marking || zoomAt(pointOf(event, canvas), 2));
  canvas.addEventListener("contextmenu", (event) => state.marking && event.preventDefault());
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : 30 * event.deltaY;
      // A pinch on a trackpad comes as a wheel with Ctrl held, in small steps.
      zoomAt(pointOf(event, canvas), Math.exp(-pixels / (event.ctrlKey ? 100 : 400)));
    },
    { passive: false },
  );
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in KEY_MOVES) {
      const view = currentView();
      const [{ pitch, scale }] = view.sheets;
      const [x, y] = KEY_MOVES[event.key].map((sign) => sign * (event.shiftKey ? pitch * scale : canvas.height / 8));
      move(view, { x: 0, y: 0 }, { x, y });
    } else if (event.key in KEY_ZOOMS) zoomAt(middle(), KEY_ZOOMS[event.key]);
    else if (event.key === "0") update({ camera: null });
    else return;
    event.preventDefault();
  });
  byId("zoom-in").addEventListener("click", () => zoomAt(middle(), STEP));
  byId("zoom-out").addEventListener("click", () => zoomAt(middle(), 1 / STEP));
  byId("fit").addEventListener("click", () => update({ camera: null }));
}
