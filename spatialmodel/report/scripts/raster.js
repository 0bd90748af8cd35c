// Turns places into pixels. Each pixel shows its nearest place, so a map is exact at any zoom, and a million
// cells cost little more than a thousand spots.

import { newCanvas } from "report/dom.js";

export const NOWHERE = -1;
const MOST_KEPT = 3;
// The last frames of each set of places. A new layer or a new mark seldom comes with a new frame.
const located = new WeakMap();

/**
 * For each pixel of a `frame`, the number of its place. In the frame, the sheet's corner lies at (`left`, `top`)
 * and one of its units is `scale` pixels.
 */
export function locate(places, frame) {
  const key = JSON.stringify(frame);
  const kept = located.get(places) ?? [];
  const found = kept.find((own) => own.key === key) ?? { key, nearest: nearestIn(places, frame) };
  located.set(places, [found, ...kept.filter((own) => own !== found)].slice(0, MOST_KEPT));
  return found.nearest;
}

function nearestIn(places, { width, height, left, top, scale }) {
  const { x, y, areDots } = places;
  const nearest = new Int32Array(width * height).fill(NOWHERE);
  const distances = new Float32Array(width * height).fill(Infinity);
  const step = places.step * scale;
  const radius = Math.max(places.reach * scale, areDots ? 1.2 : 0.75);
  // Large dots are rings, so that the nucleus shows.
  const hollow = areDots && radius > 5 ? (radius - 2) ** 2 : -1;
  for (let place = 0; place < x.length; place++) {
    const centreX = left + x[place] * step - 0.5;
    const centreY = top + y[place] * step - 0.5;
    const lastRow = Math.min(Math.floor(centreY + radius), height - 1);
    for (let row = Math.max(Math.ceil(centreY - radius), 0); row <= lastRow; row++) {
      const rise = (row - centreY) * (row - centreY);
      const half = Math.sqrt(radius * radius - rise);
      const lastColumn = Math.min(Math.floor(centreX + half), width - 1);
      for (let column = Math.max(Math.ceil(centreX - half), 0); column <= lastColumn; column++) {
        const distance = rise + (column - centreX) * (column - centreX);
        const pixel = row * width + column;
        if (distance < distances[pixel] && distance > hollow) {
          distances[pixel] = distance;
          nearest[pixel] = place;
        }
      }
    }
  }
  return nearest;
}

export function filled(nearest, codes, colours, { width, height }) {
  const pixels = new Uint32Array(nearest.length);
  for (let pixel = 0; pixel < nearest.length; pixel++) {
    if (nearest[pixel] !== NOWHERE) pixels[pixel] = colours[codes[nearest[pixel]]];
  }
  const canvas = newCanvas(width, height);
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), width, height), 0, 0);
  return canvas;
}
