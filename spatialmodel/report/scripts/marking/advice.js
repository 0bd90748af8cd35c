// How good the model thinks its map is, and the marks that it doubts.

import { byId, element } from "report/dom.js";
import { percent } from "report/format.js";
import { askAbout } from "report/marking/questions.js";
import { advice } from "report/marking/served.js";
import { fail, hasModel, marks } from "report/marking/store.js";
import { state, watch } from "report/state.js";

// The map comes first.
const WAIT_MILLISECONDS = 400;

let waiting;

function doubtOf(mark) {
  const button = element("button", { class: "link" }, `Marked ${mark.given}, but looks like ${mark.likely}`);
  button.addEventListener("click", () => askAbout(mark));
  return element("li", {}, button);
}

async function show() {
  const { revision } = marks;
  const { accuracy = null, doubted = [] } = (hasModel() && (await advice())) || {};
  if (revision !== marks.revision) return;
  byId("quality").hidden = accuracy === null;
  byId("accuracy").textContent = percent(accuracy);
  byId("accuracy-bar").value = accuracy;
  byId("doubts").hidden = !doubted.length;
  byId("doubted").replaceChildren(...doubted.map(doubtOf));
}

export function setUpAdvice() {
  watch(["marks"], () => {
    clearTimeout(waiting);
    if (state.marking) waiting = setTimeout(() => show().catch(fail), WAIT_MILLISECONDS);
  });
}
