// Reads the columns that `report/tables.py` packed, and finds the rows to show.

import { fromPlanes, inflated } from "report/assets.js";

function columnOf(heading, values, names, isExact) {
  return { heading, values, names, isExact, at: (row) => (names ? names[values[row]] : values[row]) };
}

/** The same as `columnsOf`, from lists of `cells`. */
export function listedColumns(listed) {
  const made = ({ heading, cells }) =>
    typeof cells[0] === "string"
      ? columnOf(heading, [...cells.keys()], cells, true)
      : columnOf(heading, cells, null, true);
  return new Map(listed.map((column) => [column.name, made(column)]));
}

/** Each column by name. It has `values`, which for text are positions in its `names`, and `at` gives a row's cell. */
export async function columnsOf(id, { rows, stored, points }) {
  const bytes = await inflated(`table/${id}`);
  const columns = new Map();
  let start = 0;
  for (const { name, heading, width, names } of stored) {
    const values = fromPlanes(bytes.subarray(start, start + width * rows), names ? Uint32Array : Float64Array, width);
    columns.set(name, columnOf(heading, values, names, width === 8));
    start += width * rows;
  }
  if (points)
    columns.get("points").points = { ...points, values: fromPlanes(bytes.subarray(start), Float64Array, points.width) };
  return columns;
}

export const termsOf = (search = "") =>
  search
    .toLowerCase()
    .split(/[\s,;]+/)
    .filter(Boolean);

/** How well each name matches a search: 2 if it is one of the terms, 1 if it holds one, and otherwise 0. */
function matchesOf(names, search) {
  const terms = termsOf(search);
  const whole = search.trim().toLowerCase();
  return names.map((name) => {
    const lower = name.toLowerCase();
    return lower === whole || terms.includes(lower) ? 2 : Number(terms.some((term) => lower.includes(term)));
  });
}

/** The rows that pass the reader's filters, in the order asked for. */
export function chosenRows(columns, count, { search = "", menus = {}, significant = false, sort = null }) {
  let rows = Uint32Array.from({ length: count }, (_, row) => row);
  for (const [name, choice] of Object.entries(menus)) {
    if (choice) rows = rows.filter((row) => columns.get(name).at(row) === choice);
  }
  if (significant) {
    // A long table's p-values are rounded, but its `change` was called before that.
    const change = columns.get("change");
    const padj = columns.get("padj");
    rows = rows.filter((row) => (change ? ["raised", "lowered"].includes(change.at(row)) : padj.at(row) < 0.05));
  }
  if (search.trim()) {
    const { names, values } = columns.get("gene");
    const matches = matchesOf(names, search);
    const ofLevel = (level) => rows.filter((row) => matches[values[row]] === level);
    rows = Uint32Array.from([...ofLevel(2), ...ofLevel(1)]);
  }
  return columns.has(sort?.column) ? sorted(rows, columns.get(sort.column), sort.sign) : rows;
}

function sorted(rows, { names, values }, sign) {
  let key = (row) => values[row];
  if (names) {
    const { compare } = new Intl.Collator("en", { numeric: true });
    const ranks = new Map([...names].sort(compare).map((name, rank) => [name, rank]));
    const rankOfCode = names.map((name) => ranks.get(name));
    key = (row) => rankOfCode[values[row]];
  }
  // Missing numbers come last either way.
  return rows.sort((a, b) => Number.isNaN(key(a)) - Number.isNaN(key(b)) || sign * (key(a) - key(b)) || a - b);
}
