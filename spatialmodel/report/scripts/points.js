// A test's donors, as a strip of points that opens into their values. `report/points.py` describes them.

import { drawn, element, swatch } from "report/dom.js";
import { count } from "report/format.js";

const WIDTH = 96;
const HEIGHT = 36;
const MARGIN = 4;
// Neighbours lie this far below one another, so that equal values can be counted.
const STAGGER = 4;

/** Spreads the numbers' range over a length, less its margins. */
function scaleOf(numbers, length) {
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  return (number) => MARGIN + (length - 2 * MARGIN) * (high > low ? (number - low) / (high - low) : 0.5);
}

export function pointsOf(row, columns) {
  const { at, points } = columns.get("points");
  if (at(row) < 0) return "–";
  const sizes = points.sizes[columns.get("sizes").at(row)];
  const donors = points.donors
    .map((donor, i) => ({ ...donor, size: sizes[i], value: points.values[at(row) * sizes.length + i] }))
    .filter(({ value }) => !Number.isNaN(value));
  const x = scaleOf([0, ...donors.map(({ value }) => value)], WIDTH);
  const heights = donors.map(({ height }) => height);
  const y = scaleOf(heights, HEIGHT - 2 * STAGGER);
  const pointOf = ({ value, height, colour, size }, i) => {
    const cy = y(height) + STAGGER * (i % 3);
    const fill = size < points.fewestSound ? "none" : colour;
    return drawn("circle", { cx: x(value), cy, r: 3, fill, "fill-opacity": 0.7, stroke: colour });
  };
  const zero = drawn("path", { d: `M${x(0)} 0V${HEIGHT}`, stroke: "#c3cbd5" });
  const strip = drawn("svg", { width: WIDTH, height: HEIGHT }, zero, ...donors.map(pointOf));
  const lineOf = ({ name, condition, colour, value, size }) => {
    const figures = `${value.toLocaleString("en", { maximumSignificantDigits: 2 })} (${count(size)} ${points.sizeUnit})`;
    return element("div", {}, swatch(colour), `${name}, ${condition}: ${figures}`);
  };
  const summary = element("summary", { "aria-label": "Each donor's value" }, strip);
  return element("details", {}, summary, element("div", { class: "small" }, points.unit, ...donors.map(lineOf)));
}
