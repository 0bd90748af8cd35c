// Smooth outlines of labels. Their borders are traced on a grid, and averaged over about one location's width,
// which takes out the steps that only the lattice made.

import { newCanvas } from "report/dom.js";
import { locate, NOWHERE } from "report/raster.js";

// In distances between locations: the grid's step, the standard deviation of the averaging, and the way round the
// smallest hole that gets an outline.
const GRID = 1 / 6;
const SMOOTHING = 0.45;
const LEAST_GAP = 4;
// In pixels of CSS. A white casing shows on dark tissue, and the line in it on pale.
const LEAST_GRID = 1.25;
const CASING = 1;
// East, south, west and north.
const STEP_X = [1, 0, -1, 0];
const STEP_Y = [0, 1, 0, -1];

/** The code at each cell of a grid that is fixed to the sheet, and reaches so far past the frame that loops close unseen. */
function gridOf({ places, codes }, frame, cell, margin) {
  const x = frame.left + (Math.floor(-frame.left / cell) - margin) * cell;
  const y = frame.top + (Math.floor(-frame.top / cell) - margin) * cell;
  const width = Math.ceil(frame.width / cell) + 2 * margin + 1;
  const height = Math.ceil(frame.height / cell) + 2 * margin + 1;
  const placed = { left: (frame.left - x) / cell, top: (frame.top - y) / cell, scale: frame.scale / cell };
  const cells = locate(places, { width, height, ...placed }).map((place) =>
    place === NOWHERE ? NOWHERE : codes[place],
  );
  return { x, y, width, height, cells };
}

/** Walk round each patch with the patch to the right. Each step gives its middle, and what lies to the left. */
function* loopsOf({ width, height, cells }) {
  const at = (x, y) => (x < 0 || y < 0 || x >= width || y >= height ? NOWHERE : cells[y * width + x]);
  const isWalked = new Uint8Array(cells.length);
  for (let start = 0; start < cells.length; start++) {
    const code = cells[start];
    if (code <= 0 || isWalked[start] || cells[start - width] === code) continue;
    const loop = { code, xs: [], ys: [], outside: [] };
    let [x, y, way] = [start % width, Math.floor(start / width), 0];
    do {
      const left = (way + 3) % 4;
      if (way === 0) isWalked[y * width + x] = 1;
      loop.xs.push(x + 0.5 + STEP_X[left] / 2);
      loop.ys.push(y + 0.5 + STEP_Y[left] / 2);
      loop.outside.push(at(x + STEP_X[left], y + STEP_Y[left]));
      if (at(x + STEP_X[way], y + STEP_Y[way]) !== code) way = (way + 1) % 4;
      else {
        x += STEP_X[way];
        y += STEP_Y[way];
        if (at(x + STEP_X[left], y + STEP_Y[left]) !== code) continue;
        x += STEP_X[left];
        y += STEP_Y[left];
        way = left;
      }
    } while (way !== 0 || y * width + x !== start);
    yield loop;
  }
}

/** Average round a loop. A short one is averaged less, or it would shrink to a point. */
function smoothed(values, deviation) {
  const { length } = values;
  const rounds = Math.ceil(2 * Math.min(deviation, length / 9) ** 2);
  let now = values;
  for (let round = 0; round < rounds; round++) {
    const before = now;
    now = before.map((value, i) => (before[(i || length) - 1] + 2 * value + before[(i + 1) % length]) / 4);
  }
  return now;
}

/** Add a loop to a path, `inset` towards its own patch, but for the steps that are not `isDrawn`. */
function addLoop(path, xs, ys, inset, isDrawn) {
  const { length } = xs;
  const points = xs.map((x, i) => {
    const [before, after] = [(i || length) - 1, (i + 1) % length];
    const [run, rise] = [xs[after] - xs[before], ys[after] - ys[before]];
    const factor = inset / (Math.hypot(run, rise) || 1);
    return [x - rise * factor, ys[i] + run * factor];
  });
  const between = ([x, y], [otherX, otherY]) => [(x + otherX) / 2, (y + otherY) / 2];
  for (const [i, point] of points.entries()) {
    if (!isDrawn(i)) continue;
    if (!i || !isDrawn(i - 1)) path.moveTo(...between(points.at(i - 1), point));
    path.quadraticCurveTo(...point, ...between(point, points[(i + 1) % length]));
  }
}

/**
 * A canvas with the outlines of a `map` in a `frame`. With `colours`, each label has a rim of its own, or none if its
 * colour is null; without, borders are dark. Between cells, the tissue's edge is too ragged to draw.
 */
export function outlined(map, frame, { pitch, isLattice }, ratio, colours) {
  const spacing = Math.max(pitch, map.places.reach / 2) * frame.scale;
  const cell = Math.max(GRID * spacing, LEAST_GRID * ratio);
  const deviation = Math.max((SMOOTHING * spacing) / cell, 1.2);
  const grid = gridOf(map, frame, cell, Math.ceil(3 * deviation) + 2);
  // Lines are thinner where locations are small, or they would hide what they outline.
  const weight = ratio * Math.min(Math.max(spacing / ratio / 10, 0.7), 1);
  const thickness = (colours ? 2 : 1.6) * weight;
  const paths = new Map();
  for (const { code, xs, ys, outside } of loopsOf(grid)) {
    const colour = colours ? colours[code - 1] : "#1a1a1a";
    const isGap = xs.length * cell < LEAST_GAP * spacing && outside.every((other) => other === NOWHERE);
    if (!colour || isGap) continue;
    if (!paths.has(colour)) paths.set(colour, new Path2D());
    const across = smoothed(xs, deviation).map((x) => grid.x + x * cell);
    const down = smoothed(ys, deviation).map((y) => grid.y + y * cell);
    const isBorder = (i) => (colours ? outside[i] !== NOWHERE || isLattice : outside[i] > code || outside[i] === 0);
    addLoop(paths.get(colour), across, down, colours ? thickness / 2 : 0, isBorder);
  }
  const canvas = newCanvas(frame.width, frame.height);
  const context = Object.assign(canvas.getContext("2d"), { lineCap: "round", lineJoin: "round" });
  Object.assign(context, { strokeStyle: "#fff", lineWidth: thickness + 2 * CASING * weight });
  for (const path of paths.values()) context.stroke(path);
  context.lineWidth = thickness;
  for (const [colour, path] of paths) Object.assign(context, { strokeStyle: colour }).stroke(path);
  return canvas;
}
