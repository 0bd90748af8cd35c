// Loads a layer's values on a sheet: one section, or one plane of it.

import { codedMap, fromPlanes, inflated, remembered } from "report/assets.js";
import { page } from "report/page.js";

const keptPlaces = remembered(6 * page.sheets.length);
const keptMaps = remembered(20 + 6 * page.sheets.length);

export const placesOn = (sheet, kind) => keptPlaces(`${sheet}/${kind}`, () => placesOf(sheet, kind));

/**
 * The `places`, a code for each (0 is none) and, for numbers, the `values` of the codes. Null if the sheet lacks it.
 * A layer that is computed on request is told the part `inView`.
 */
export async function mapOf(sheet, layer, inView) {
  if (!(layer.places in page.sheets[sheet].places)) return null;
  const places = await placesOn(sheet, layer.places);
  if (layer.codesOn) {
    const codes = await layer.codesOn(sheet, inView);
    return codes ? { places, codes } : null;
  }
  const name = `${sheet}/${layer.asset}`;
  if (layer.names.length || layer.groups) {
    const codes = await keptMaps(name, () => labelsOf(sheet, layer));
    return { places, codes: layer.codes ? codes.map((code) => layer.codes[code]) : codes };
  }
  return { places, ...codedMap(await keptMaps(name, () => inflated(name)), layer.position, places.x.length) };
}

async function placesOf(sheet, kind) {
  const bytes = await inflated(`${sheet}/places-${kind}`);
  const [step, reach] = new Float64Array(bytes.buffer, 0, 2);
  const moves = fromPlanes(bytes.subarray(16), Uint16Array);
  const x = moves.subarray(0, moves.length / 2);
  const y = moves.subarray(moves.length / 2);
  for (let i = 1; i < x.length; i++) {
    x[i] += x[i - 1];
    y[i] += y[i - 1];
  }
  return { x, y, step, reach, areDots: kind === "nuclei" };
}

async function labelsOf(sheet, layer) {
  const codes = fromPlanes(await inflated(`${sheet}/${layer.asset}`), Uint16Array);
  if (layer.places !== "nuclei") return codes;
  // Each sheet numbers its own classes of nuclei.
  const shared = [0, ...page.sheets[sheet].nuclei.map((name) => 1 + layer.names.indexOf(name))];
  return codes.map((code) => shared[code]);
}

/** The place nearest to a point of the sheet, or null if none reaches it. */
export function placeAt({ x, y, step, reach }, pointX, pointY) {
  let least = (reach / step) ** 2;
  let found = null;
  for (let i = 0; i < x.length; i++) {
    const distance = (x[i] - pointX / step) ** 2 + (y[i] - pointY / step) ** 2;
    if (distance < least) {
      least = distance;
      found = i;
    }
  }
  return found;
}
