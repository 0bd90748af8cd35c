// Saves rows as a CSV file in which text stays text.

import { download } from "report/dom.js";

// Without it, Excel reads the file in the computer's local encoding.
const BYTE_ORDER_MARK = "\ufeff";

function cellOf(value) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : String(value);
  // A spreadsheet would run a cell such as =1+1, so that is written as '=1+1, as by `io.write_csv`.
  const isFormula = /^\s*[=+\-@]/.test(value) && !Number.isFinite(Number(value));
  const text = isFormula ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function saveCsv(name, rows) {
  const lines = rows.map((row) => `${row.map(cellOf).join(",")}\r\n`);
  download(`${name}.csv`, new Blob([BYTE_ORDER_MARK, lines.join("")], { type: "text/csv" }));
}
