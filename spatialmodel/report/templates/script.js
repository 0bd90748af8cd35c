"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);

function setUpViewer() {
  const opacity = byId("opacity");
  const fade = () => byId("viewer").style.setProperty("--opacity", opacity.value / 100);
  const name = () => all(".tag").forEach((tag) => (tag.hidden = !byId("names").checked));
  opacity.addEventListener("input", fade);
  byId("names").addEventListener("change", name);
  fade();
  name();
  for (const button of all("[data-show]")) {
    button.addEventListener("click", () => {
      all("[data-show]").forEach((other) => other.setAttribute("aria-pressed", other === button));
      all("[data-layer]").forEach((layer) => (layer.hidden = layer.dataset.layer !== button.dataset.show));
    });
  }
}

function setUpTests() {
  const PAGE = 100;
  const data = JSON.parse(byId("test-data").textContent);
  const value = (column, row) => (data[column].names ? data[column].names[data[column].codes[row]] : data[column][row]);
  const genes = data.gene.names.map((gene) => gene.toLowerCase());
  const [search, group, significant] = ["search", "group", "significant"].map(byId);
  let order = data.gene.codes.map((_, row) => row);
  let limit = PAGE;

  const fixed = (x) => (x === null ? "–" : x.toFixed(2));
  const percent = (x) => (x === null ? "–" : `${Math.round(100 * x)}%`);
  const chance = (p) => (p === null ? "–" : p < 1e-300 ? "< 1e-300" : p < 0.001 ? p.toExponential(1) : p.toFixed(3));
  const cells = (row) => [
    value("gene", row),
    value("group", row),
    fixed(data.log2_fold_change[row]),
    data.lower[row] === null ? "–" : `${fixed(data.lower[row])} to ${fixed(data.upper[row])}`,
    chance(data.padj[row]),
    percent(data.share_inside[row]),
    percent(data.share_outside[row]),
    value("status", row),
  ];

  function matches() {
    const terms = search.value.toLowerCase().split(/[\s,;]+/).filter(Boolean);
    const found = genes.map((gene) => !terms.length || terms.some((term) => gene.includes(term)));
    const rows = order.filter(
      (row) =>
        found[data.gene.codes[row]] &&
        (!group.selectedIndex || value("group", row) === group.value) &&
        (!significant.checked || (data.padj[row] !== null && data.padj[row] < 0.05)),
    );
    const exact = (row) => terms.includes(genes[data.gene.codes[row]]);
    return [...rows.filter(exact), ...rows.filter((row) => !exact(row))];
  }

  function render() {
    const rows = matches();
    const body = byId("tests").tBodies[0];
    body.replaceChildren();
    for (const row of rows.slice(0, limit)) {
      const line = body.insertRow();
      for (const text of cells(row)) line.insertCell().textContent = text;
    }
    byId("count").textContent = rows.length ? `${body.rows.length} of ${rows.length.toLocaleString("en")} tests` : "No test matches.";
    byId("more").hidden = rows.length <= limit;
  }

  function restart() {
    limit = PAGE;
    byId("tests").parentElement.scrollTop = 0;
    render();
  }

  for (const control of [search, group, significant]) control.addEventListener("input", restart);
  byId("more").addEventListener("click", () => {
    limit += 5 * PAGE;
    render();
  });
  for (const header of all("[data-column]")) {
    header.addEventListener("click", () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      all("[data-column]").forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      order.sort((left, right) => {
        const [a, b] = [left, right].map((row) => value(header.dataset.column, row));
        return (a === null) - (b === null) || sign * ((a > b) - (a < b));
      });
      restart();
    });
  }
  for (const button of all("button.gene")) {
    button.addEventListener("click", () => {
      [search.value, group.selectedIndex] = [button.textContent, 0];
      restart();
      byId("markers").scrollIntoView();
    });
  }
  render();
}

if (byId("viewer")) setUpViewer();
if (byId("tests")) setUpTests();
