// The colour of each code of a map, as the 32 bits that a canvas holds for a pixel.

import { page } from "report/page.js";

// As in `display/expression.py`: a few extreme locations must not wash out the rest.
const TAIL = 0.02;

const channels = (hex) => [1, 3, 5].map((start) => Number.parseInt(hex.slice(start, start + 2), 16));

function packed(hex, opacity = 1) {
  return fromChannels(channels(hex), opacity);
}

function fromChannels([red, green, blue], opacity) {
  return ((255 * opacity) << 24) | (blue << 16) | (green << 8) | red;
}

/** The labels that are not `isShown` fade away. */
export function labelColours(layer, isShown = () => true) {
  const faded = packed("#d8dde4", 0.35);
  const colours = layer.colours.map((hex, code) => (isShown(code) ? packed(hex) : faded));
  return Uint32Array.from([packed(page.missing), ...colours]);
}

export function valueColours(layer, values, [low, high]) {
  const stops = layer.colours.map(channels);
  const colours = Uint32Array.from(values, (value) => {
    const position = Math.min(Math.max((value - low) / (high - low), 0), 1) * (stops.length - 1);
    const below = Math.min(Math.floor(position), stops.length - 2);
    const mixed = stops[below].map((start, i) => start + (position - below) * (stops[below + 1][i] - start));
    return fromChannels(mixed, 1);
  });
  colours[0] = packed(page.missing);
  return colours;
}

/** One scale for all these `maps`: from a low quantile, to a high one of the values that are not zero. */
export function limitsFor(maps) {
  const tallies = [];
  for (const { codes, values } of maps) {
    const counts = new Uint32Array(values.length);
    for (let i = 0; i < codes.length; i++) counts[codes[i]]++;
    for (let code = 1; code < values.length; code++) {
      if (counts[code]) tallies.push({ value: values[code], places: counts[code] });
    }
  }
  tallies.sort((a, b) => a.value - b.value);
  const low = quantile(tallies, TAIL) ?? 0;
  const high =
    quantile(
      tallies.filter(({ value }) => value !== 0),
      1 - TAIL,
    ) ?? 1;
  return [low < high ? low : 0, high];
}

function quantile(tallies, share) {
  let left = share * tallies.reduce((sum, { places }) => sum + places, 0);
  for (const { value, places } of tallies) {
    left -= places;
    if (left <= 0) return value;
  }
  return null;
}
