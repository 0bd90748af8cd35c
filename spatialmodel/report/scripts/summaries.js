// The tables and bars that are added up anew for each merge or cut.

import { gathered, originOf, origins } from "report/cohort.js";
import { byId, element } from "report/dom.js";
import { percent } from "report/format.js";
import { GROUPING, grouping, labelShares, scoresOf, sum } from "report/grouping.js";
import { layerOf } from "report/layers.js";
import { page } from "report/page.js";
import { watch } from "report/state.js";

/** Some sheets' sections, each with its first sheet, its `size`, and the `shares` of the groups. */
function sectionsOf(sheets) {
  return gathered(sheets, ({ section }) => section).map((own) => {
    const sizes = grouping().groups.map((group) => sum(own.map(({ number }) => group.sizes[number])));
    return { ...own[0], size: sum(sizes), shares: sizes.map((size) => size / (sum(sizes) || 1)) };
  });
}

const column = (name, heading, style, cells) => ({ name, heading, style, cells });

function groupColumns() {
  const cells = (name) => grouping().groups.map((group) => group[name]);
  return [column("domain", "Domain", "text", cells("name")), column("n", "Locations", "count", cells("size"))];
}

/** A union keeps its parts' cautions. With the fit's votes, its own reproducibility says whether it is unstable. */
function mergedStatus(statuses, reproducibility) {
  const { votes } = page.domains;
  const cautions = statuses.filter((status) => status !== "ok" && !(votes && status === "unstable"));
  if (!cautions.length) return reproducibility < votes?.least ? "unstable" : "ok";
  if (statuses.length === 1) return cautions[0];
  return cautions.map((status) => status.replace(/^(partly )?/, "partly ")).join("; ");
}

/** Each gives a table's columns, from the arguments in its `made_by` and the columns that it came with. */
export const SUMMARIES = {
  domains(fitted, { shown, rows }) {
    const { groups } = grouping();
    const total = sum(groups.map(({ size }) => size));
    const rowOf = new Map(Array.from({ length: rows }, (_, row) => [fitted.get("domain").at(row), row]));
    const scores = new Map(groups.map((group) => [group, scoresOf(group)]));
    function cell(group, name) {
      const own = { domain: group.name, n_locations: group.size, share: group.size / total, ...scores.get(group) };
      if (name in own) return own[name];
      const { at, names } = fitted.get(name);
      const parts = group.isPart ? [] : group.domains.map((label) => at(rowOf.get(label)));
      if (parts.length === 1) return parts[0];
      const distinct = [...new Set(parts)].filter(Boolean);
      if (name === "status" && distinct.length) return mergedStatus(distinct, own.reproducibility);
      return names ? distinct.join("; ") : Number.NaN;
    }
    return shown.map(({ name, style }) => {
      const cells = groups.map((group) => cell(group, name));
      return column(name, fitted.get(name).heading, name === "domain" ? "text" : style, cells);
    });
  },

  crossed(_fitted, _description, layerId) {
    const shares = grouping().groups.map((group) => labelShares(group, layerId));
    const [unlabelled, ...labelled] = ["No label", ...layerOf(layerId).names].map((label, code) => {
      const cells = shares.map((own) => own[code]);
      return column(`label ${code}`, label, "heat", cells);
    });
    // The commonest come first, since a narrow page shows only a few.
    const sizeOf = ({ cells }) => Math.round(sum(cells.map((share, row) => share * grouping().groups[row].size)));
    labelled.sort((one, other) => sizeOf(other) - sizeOf(one));
    return [...groupColumns(), ...[...labelled, unlabelled].filter(({ cells }) => cells.some(Boolean))];
  },

  sections() {
    const sections = sectionsOf(origins.flat());
    const cells = (name) => sections.map((own) => own[name] ?? "");
    const facts = Object.entries({ section: "Section", donor: "Donor", condition: "Condition" })
      .map(([name, heading]) => column(name, heading, "text", cells(name)))
      .filter((fact) => fact.cells.some(Boolean));
    const shares = grouping().groups.map(({ key, name }, code) => {
      const own = sections.map((section) => section.shares[code]);
      return column(`domain ${key}`, name, "percent", own);
    });
    return [...facts, column("n", "Locations", "count", cells("size")), ...shares];
  },
};

function barOf({ section, number, shares }) {
  const parts = grouping().groups.map(({ key, name, colour }, code) => {
    const style = `width: ${100 * shares[code]}%; background: ${colour}`;
    return element("span", { "data-domain": key, title: `${name}: ${percent(shares[code])}`, style });
  });
  return [
    element("button", { class: "link", "data-sheet": number }, section),
    element("div", { class: "bar" }, ...parts),
  ];
}

export function setUpShares() {
  const headingOf = ([sheet]) => (originOf(sheet) ? [element("h4", {}, originOf(sheet))] : []);
  const rows = () => origins.flatMap((sheets) => [...headingOf(sheets), ...sectionsOf(sheets).flatMap(barOf)]);
  watch(GROUPING, () => byId("shares")?.replaceChildren(...rows()));
}
