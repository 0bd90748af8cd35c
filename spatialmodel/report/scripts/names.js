// Takes the reader's names, writes the grouping into the list of domains and every sentence, and saves the names.

import { saveCsv } from "report/csv.js";
import { all, byId, element, swatch } from "report/dom.js";
import { counted, percent } from "report/format.js";
import {
  GROUPING,
  grouping,
  groupOf,
  labelShares,
  nameOf,
  savedName,
  scoresOf,
  sum,
  typedName,
} from "report/grouping.js";
import { layerOf } from "report/layers.js";
import { page } from "report/page.js";
import { state, update, watch } from "report/state.js";

// A label that takes less of a domain does not describe it.
const LEAST_LABEL_SHARE = 1 / 3;

const titleOf = (name) => (/^\d[\d+]*[ab]*$/.test(name) ? `Domain ${name}` : name);
const shareOf = (size) => percent(size / sum(grouping().groups.map((group) => group.size)));

function scoreLines(group) {
  const scores = Object.entries(scoresOf(group)).filter(([, value]) => !Number.isNaN(value));
  const parts = [counted(group.size, "location"), ...scores.map(([name, value]) => `${name} ${percent(value)}`)];
  const lines = [element("div", {}, parts.join(", "))];
  if (!page.domains.bestLabels) return lines;
  const { id, title, names } = layerOf(page.domains.bestLabels);
  const shares = labelShares(group, id).slice(1);
  const most = Math.max(...shares);
  const label = element("b", {}, names[shares.indexOf(most)]);
  return most >= LEAST_LABEL_SHARE
    ? [...lines, element("div", {}, `${percent(most)} `, label, ` in your “${title}”`)]
    : lines;
}

function partOf(group) {
  const button = element("button", { class: "link", "data-domain": group.key }, swatch(group.colour), group.name);
  return element(
    "div",
    {},
    button,
    ` ${shareOf(group.size)}`,
    element("div", { class: "small" }, ...scoreLines(group)),
  );
}

/** Entries stay where they are, or a box would lose the focus as it is typed in. The first of a union tells of all. */
function showEntry(label, entries) {
  const entry = entries.get(label);
  const fill = (selector, ...content) => entry.querySelector(selector).replaceChildren(...content);
  const group = groupOf(label);
  const parts = group ? [] : grouping().groups.filter(({ domains }) => domains.includes(label));
  const isJoined = Boolean(group) && group.domains[0] !== label;
  const isMerged = !isJoined && group?.domains.length > 1;
  entry.classList.toggle("joined", isJoined);
  entry.classList.toggle("merged", isMerged);
  const name = isJoined ? `${titleOf(label)}, now in ${group.name}` : titleOf(group?.name ?? nameOf(label));
  fill(".heading button", ...(group ? [swatch(group.colour)] : []), name);
  fill(".heading b", isJoined ? "" : shareOf(group?.size ?? sum(parts.map(({ size }) => size))));
  fill(".scores", ...(group && !isJoined ? scoreLines(group) : []));
  const asFitted = (own) => {
    const heading = element("div", { class: "small" }, `From ${titleOf(own)}`);
    return element("div", {}, heading, entries.get(own).querySelector(":scope > .own").cloneNode(true));
  };
  fill(".pieces", ...(isMerged ? group.domains.map(asFitted) : parts.map(partOf)));
}

export function setUpNames() {
  const boxes = all("[data-rename]");
  if (!boxes.length) return;
  for (const box of boxes) {
    box.value = typedName(box.dataset.rename) ?? "";
    box.addEventListener("input", () => {
      update({ names: boxes.map((own) => [own.dataset.rename, own.value.trim()]).filter(([, name]) => name) });
    });
  }
  const entries = new Map(all("[data-entry]").map((entry) => [entry.dataset.entry, entry]));
  byId("save-names").addEventListener("click", () => {
    saveCsv("domain_names", [["domain", "name"], ...[...entries.keys()].map((label) => [label, savedName(label)])]);
  });
  watch(GROUPING, () => {
    const { groups, isFitted } = grouping();
    document.body.classList.toggle("regrouped", !isFitted);
    byId("naming").hidden = !state.names.length && groups.length >= entries.size;
    for (const label of entries.keys()) showEntry(label, entries);
    for (const place of all("[data-name-of]")) place.textContent = nameOf(place.dataset.nameOf);
    for (const place of all("[data-colour-of]")) {
      place.style.background = groups.find(({ domains }) => domains.includes(place.dataset.colourOf))?.colour;
    }
    for (const place of all("[data-domain-count]")) place.textContent = counted(groups.length, "domain");
  });
}
