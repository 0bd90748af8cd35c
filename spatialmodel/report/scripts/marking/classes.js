// The list of classes: naming them, choosing one, and answering with one.

import { all, byId, element } from "report/dom.js";
import { count } from "report/format.js";
import { savedName } from "report/grouping.js";
import { domains } from "report/layers.js";
import { answer } from "report/marking/questions.js";
import { colourOf, edit, marks } from "report/marking/store.js";
import { state, update, watch } from "report/state.js";

/** The key of each class. */
export const KEYS = [..."123456789abcdefghijklmnopqrstuvwxyz"];

const tidy = (typed) => typed.trim().replace(/\s+/g, " ");

export function choose(code) {
  if (state.asking) answer(code);
  else update({ chosen: code, tool: state.tool === "erase" ? "click" : state.tool });
}

function button(attributes, act, ...children) {
  const made = element("button", attributes, ...children);
  made.addEventListener("click", act);
  return made;
}

function startRenaming(row, name) {
  const box = element("input", { value: name, maxlength: byId("new-class").maxLength, "aria-label": "New name" });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Escape") box.value = name;
    if (["Enter", "Escape"].includes(event.key)) byId("canvas").focus({ preventScroll: true });
  });
  box.addEventListener("blur", () => {
    const to = tidy(box.value);
    if (to && to !== name) edit({ do: "rename", name, to });
    box.remove();
  });
  row.append(box);
  box.select();
}

function rowOf({ name }, code) {
  const row = element("li");
  row.append(
    button(
      { class: "class", style: `--colour: ${colourOf(code)}` },
      () => choose(code),
      element("kbd", {}, KEYS[code] ?? ""),
      element("span", { class: "name" }, name),
      element("span", { class: "small" }),
    ),
    button({ class: "link", name: "rename", "aria-label": `Rename ${name}` }, () => startRenaming(row, name), "Rename"),
    button(
      { class: "link", name: "remove", "aria-label": `Remove ${name} and its marks` },
      () => edit({ do: "remove", name }),
      "✕",
    ),
  );
  return row;
}

let shown = "";

function show() {
  const { classes } = marks;
  // Building the list again would take the keyboard's focus from it.
  if (JSON.stringify(classes.map(({ name }) => name)) !== shown) {
    shown = JSON.stringify(classes.map(({ name }) => name));
    byId("classes").replaceChildren(...classes.map(rowOf));
  }
  if (classes.length && state.chosen >= classes.length) update({ chosen: classes.length - 1 });
  for (const [code, own] of all("#classes .class").entries()) {
    const n = classes[code].count;
    own.lastChild.textContent = `${count(n)} ${n === 1 ? "mark" : "marks"}`;
    own.setAttribute("aria-pressed", code === state.chosen && !state.asking && state.tool !== "erase");
  }
  byId("from-domains").hidden = !domains || classes.length > 0;
}

async function add() {
  const box = byId("new-class");
  const name = tidy(box.value);
  if (!name) return box.focus();
  box.value = "";
  if (!(await edit({ do: "add", name }))) box.value ||= name;
  const code = marks.classes.findIndex((own) => own.name.toLowerCase() === name.toLowerCase());
  if (state.asking) byId("canvas").focus({ preventScroll: true });
  else if (code >= 0) choose(code);
}

export function setUpClasses() {
  byId("add-class").addEventListener("click", add);
  byId("new-class").addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && add());
  byId("from-domains").addEventListener("click", () => {
    // A class called 2 could have the key 3.
    const names = domains.names.map(savedName).map((name) => (/^\d/.test(name) ? `Domain ${name}` : name));
    edit({ do: "start", names });
  });
  watch(["status", "chosen", "tool", "asking"], show);
}
