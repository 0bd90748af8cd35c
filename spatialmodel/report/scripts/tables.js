// Every table of the page: searching, filtering, sorting and saving.

import { cellOf, named } from "report/cells.js";
import { chosenRows, columnsOf, listedColumns } from "report/columns.js";
import { saveCsv } from "report/csv.js";
import { all, element, fileName } from "report/dom.js";
import { count } from "report/format.js";
import { GROUPING } from "report/grouping.js";
import { remarksOn } from "report/remarks.js";
import { state, update, watch } from "report/state.js";
import { SUMMARIES } from "report/summaries.js";

const MORE_ROWS = 200;

/** The tables by id, once they are read. */
export const tables = new Map();

class Table {
  static async of(root) {
    const description = JSON.parse(root.querySelector("script").textContent);
    return new Table(root, description, await columnsOf(root.dataset.table, description));
  }

  constructor(root, description, columns) {
    Object.assign(this, { root, description, columns, id: root.dataset.table, given: [columns, description] });
    this.search = this.find("[name=search]");
    this.significant = this.find("[name=significant]");
    this.significant?.addEventListener("change", () => this.choose({ significant: this.significant.checked }));
    this.menus = all("[data-menu]", root);
    this.search?.addEventListener("input", () => this.choose({ search: this.search.value }));
    for (const menu of this.menus) {
      const column = menu.dataset.menu;
      menu.append(
        ...columns
          .get(column)
          .names.slice(1)
          .map((name) => new Option(name, name)),
      );
      menu.addEventListener("change", () => this.choose({ menus: { ...this.choices.menus, [column]: menu.value } }));
    }
    const sort = ({ target }) => {
      const heading = target.closest("th");
      if (heading) this.sortBy(this.description.shown[heading.cellIndex].name);
    };
    this.find("thead").addEventListener("click", sort);
    this.find("thead").addEventListener("keydown", (event) => event.key === "Enter" && sort(event));
    this.find("[name=more]").addEventListener("click", () => this.showRows(this.find("tbody").rows.length + MORE_ROWS));
    this.find("[name=save]").addEventListener("click", () => this.save());
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  get choices() {
    return state.tables[this.id] ?? {};
  }

  choose(changes) {
    update({ tables: { ...state.tables, [this.id]: { ...this.choices, ...changes } } });
  }

  sortBy(column) {
    const { sort } = this.choices;
    this.choose({ sort: { column, sign: sort?.column === column ? -sort.sign : 1 } });
  }

  styleOf(column) {
    return this.description.shown.find(({ name }) => name === column)?.style;
  }

  /** Make a summary's columns for the present domains. */
  regroup() {
    const [maker, ...options] = this.description.madeBy;
    const shown = SUMMARIES[maker](...this.given, ...options);
    this.columns = listedColumns(shown);
    this.description = { ...this.description, shown, rows: shown[0].cells.length };
    const headingOf = ({ heading, style }) =>
      element("th", { class: `as-${style}`, scope: "col" }, element("span", { role: "button", tabindex: 0 }, heading));
    this.find("thead tr").replaceChildren(...shown.map(headingOf));
  }

  refresh() {
    const domains = JSON.stringify(GROUPING.map((key) => state[key]));
    const choices = JSON.stringify(this.choices);
    if (domains === this.drawn?.domains && choices === this.drawn.choices) return;
    if (domains !== this.drawn?.domains && this.description.madeBy.length) this.regroup();
    this.drawn = { domains, choices };
    this.showChoices();
    this.rows = chosenRows(this.columns, this.description.rows, this.choices);
    this.showRows(Number(this.root.dataset.rows));
    this.find(".scroll").scrollTop = 0;
    this.find(".remark").replaceChildren(...remarksOn(this, tables.get("module-genes")));
  }

  showChoices() {
    const { search = "", menus = {}, significant = false, sort } = this.choices;
    if (this.significant) this.significant.checked = significant;
    if (this.search && this.search.value !== search) this.search.value = search;
    for (const menu of this.menus) {
      for (const option of [...menu.options].slice(1))
        option.text = named(this.styleOf(menu.dataset.menu), option.value);
      menu.value = menus[menu.dataset.menu] ?? "";
    }
    for (const [position, heading] of all("th", this.root).entries()) {
      const isSorted = sort?.column === this.description.shown[position].name;
      heading.setAttribute("aria-sort", isSorted ? (sort.sign > 0 ? "ascending" : "descending") : "none");
    }
  }

  showRows(most) {
    const { shown, omitted } = this.description;
    const lineOf = (row) => element("tr", {}, ...shown.map((column) => cellOf(column, row, this.columns)));
    const lines = [...this.rows.subarray(0, most)].map(lineOf);
    const total = this.rows.length;
    this.find("tbody").replaceChildren(...lines);
    this.find("[name=more]").hidden = lines.length === total;
    const counted = total
      ? `${count(lines.length)} of ${count(total)} ${total > 1 ? "rows" : "row"}.`
      : "No row matches.";
    this.find(".count").textContent = omitted ? `${counted} ${count(omitted)} more did not fit in this file.` : counted;
  }

  /** Save every row that matches, not only those on the screen. */
  save() {
    const saved = [...this.columns].filter(([name]) => !this.description.unsaved.includes(name));
    const readers = saved.map(([name, { at, values, names, isExact }]) => {
      const style = this.styleOf(name);
      const texts = names?.map((text) => named(style, text));
      if (texts) return (row) => texts[values[row]];
      return isExact ? at : (row) => Number(at(row).toPrecision(3));
    });
    const lines = Array.from(this.rows, (row) => readers.map((read) => read(row)));
    const chosen = this.menus.map((menu) => menu.value && menu.selectedOptions[0].text);
    const name = fileName(this.id, ...chosen, this.choices.significant && "significant", this.choices.search);
    saveCsv(name, [saved.map(([, { heading }]) => heading), ...lines]);
  }
}

export async function setUpTables() {
  for (const table of await Promise.all(all("[data-table]").map(Table.of))) tables.set(table.id, table);
  for (const table of tables.values()) watch(["tables", ...GROUPING], () => table.refresh());
}
