// What a search says above its rows: why a gene has none, and which modules it belongs to.

import { directed, link } from "report/cells.js";
import { chosenRows, termsOf } from "report/columns.js";
import { byId, element } from "report/dom.js";
import { page } from "report/page.js";

const MOST_GENES = 5;
const genesByLowerName = new Map(page.genes.names.map((name) => [name.toLowerCase(), name]));
const fitted = new Set(JSON.parse(byId("fitted-genes")?.textContent ?? "[]"));

/** Elements and text. `members` is the table of the modules' genes, if there is one. */
export function remarksOn(table, members) {
  const { search = "" } = table.choices;
  const terms = genesByLowerName.has(search.trim().toLowerCase()) ? [search.trim().toLowerCase()] : termsOf(search);
  return terms.slice(0, MOST_GENES).flatMap((term) => {
    const gene = genesByLowerName.get(term);
    if (gene === undefined) {
      const isPartOfOne = [...genesByLowerName.keys()].some((name) => name.includes(term));
      return isPartOfOne ? [] : [element("div", {}, `No gene is called “${term}”.`)];
    }
    const remarks = members ? modulesOf(gene, members) : [];
    if (table.description.omitted && !rowsOf(gene, table).length) {
      remarks.push(" This file has no room for its rows; “spatialmodel view” has them all.");
    }
    return remarks.length ? [element("div", {}, link("gene", gene), ...remarks)] : [];
  });
}

function rowsOf(gene, { columns, description }) {
  return [...chosenRows(columns, description.rows, { search: gene })].filter(
    (row) => columns.get("gene").at(row) === gene,
  );
}

function modulesOf(gene, members) {
  const cell = (name, row) => members.columns.get(name).at(row);
  const parts = rowsOf(gene, members).map((row) => [
    directed(cell("direction", row)),
    " with ",
    link("module", cell("module", row)),
  ]);
  return parts.length
    ? [" ", ...parts.flatMap((part, i) => [...part, i < parts.length - 1 ? ", " : "."])]
    : [fitted.has(gene) ? " is in no module." : " was not fitted, so it is not known whether it follows a module."];
}
