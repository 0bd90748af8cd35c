// One cell of a table, in each of the styles that `report/tables.py` names.

import { element } from "report/dom.js";
import { count, number, percent, pvalue } from "report/format.js";
import { nameOf, present } from "report/grouping.js";
import { pointsOf } from "report/points.js";

const NUMBERS = { number, count, percent, share: percent, heat: percent, pvalue };
const DIRECTIONS = new Map([
  ["raised", "up"],
  ["rises", "up"],
  ["lowered", "down"],
  ["falls", "down"],
]);

export const link = (kind, value, text = value) => element("button", { class: "link", [`data-${kind}`]: value }, text);

export const directed = (text) => element("span", { class: DIRECTIONS.get(text) ?? "neither" }, text);

/** A cell's value, with domains under the reader's names. */
export function named(style, value) {
  if (style === "domains") return value.split(", ").map(nameOf).join(", ");
  return style === "domain" ? nameOf(value) : value;
}

function contentOf(style, value, row, columns) {
  if (style in NUMBERS) return Number.isNaN(value) ? "–" : NUMBERS[style](value);
  if (style === "points") return pointsOf(row, columns);
  if (style === "change") return directed(value);
  if (style === "domain" && present.includes(value)) return link(style, value, nameOf(value));
  if (style === "gene" || style === "module") return link(style, value);
  if (style === "zone" || style === "piece") {
    const place = ["sheet", "x", "y", "extent"].map((name) => [name, columns.get(name).at(row)]);
    return link(style, JSON.stringify(Object.fromEntries(place)), value);
  }
  return String(named(style, value));
}

export function cellOf({ name, style }, row, columns) {
  const value = columns.get(name).at(row);
  const cell = element("td", { class: `as-${style}` }, contentOf(style, value, row, columns));
  if (style === "share" || style === "heat") cell.style.setProperty("--share", `${100 * (value || 0)}%`);
  return cell;
}
