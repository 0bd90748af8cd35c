// The panel that takes the report's place while the reader marks the tissue.

import { tie } from "report/controls.js";
import { all, byId } from "report/dom.js";
import { setUpAdvice } from "report/marking/advice.js";
import { setUpBrush } from "report/marking/brush.js";
import { choose, KEYS, setUpClasses } from "report/marking/classes.js";
import { saveMarks } from "report/marking/file.js";
import { LEARNT } from "report/marking/learnt.js";
import { setUpOverview } from "report/marking/overview.js";
import { setUpPins } from "report/marking/pins.js";
import { setUpQuestions, skip, stopAsking, undo } from "report/marking/questions.js";
import {
  canEdit,
  fail,
  finish,
  hasModel,
  hasTwoClasses,
  isLive,
  keepListening,
  marks,
  refresh,
} from "report/marking/store.js";
import { page } from "report/page.js";
import { firstLayer, hasImage, state, update, watch } from "report/state.js";

// The tissue must show through the colours.
const MOST_OPACITY = 45;

async function enter() {
  const opacity = Math.min(state.opacity, MOST_OPACITY);
  update({ marking: true, focus: null, ...(hasImage && { layer: "image", opacity }) });
  await refresh();
  update({ marks: marks.revision });
  if (hasModel()) update({ layer: LEARNT });
  byId(marks.classes.length ? "canvas" : "new-class").focus({ preventScroll: true });
}

function leave() {
  stopAsking();
  update({ marking: false, layer: firstLayer, focus: null });
}

/** Show the learnt map as soon as there is one. */
function followModel() {
  let wasShown = state.layer === LEARNT;
  watch(["marks", "asking"], () => {
    if (state.asking || !state.marking || marks.revision < 0) return;
    if (hasModel() && !wasShown) update({ layer: LEARNT, focus: null });
    wasShown = hasModel();
  });
}

function trouble() {
  if (marks.isLost) {
    const kept = marks.unsaved ? "" : `The marks made until then are in ${page.marking.file}. `;
    return `“spatialmodel view” has stopped. ${kept}Start it again to go on.`;
  }
  if (marks.unread) return marks.unread;
  if (marks.unsaved) return `Marks are not being saved. ${marks.unsaved} Press “Save a copy” before you stop.`;
  return marks.problem;
}

function hintForAsking() {
  if (marks.isPreparing) return "Reading the tissue. You can mark it meanwhile.";
  return marks.classes.length > 1 ? "It shows you the places where your answer helps most." : "Name two classes first.";
}

function showStatus() {
  const total = marks.classes.reduce((sum, { count }) => sum + count, 0);
  const warning = [state.message, trouble()].filter(Boolean).join("\n");
  Object.assign(byId("trouble"), { hidden: !warning, textContent: warning });
  byId("editing").disabled = !canEdit();
  byId("undo").disabled = !marks.canUndo;
  byId("save-marks").disabled = !total || Boolean(marks.isLost);
  if (!isLive) return;
  byId("ask").disabled = !marks.isReady || marks.classes.length < 2;
  byId("ask-hint").textContent = hintForAsking();
  byId("saved").hidden = !total || Boolean(marks.unsaved);
  byId("finish").disabled = !canEdit() || !hasTwoClasses();
  byId("finishing").hidden = !marks.finishing;
  byId("finishing-step").textContent = `${marks.finishing}…`;
}

function setUpTools() {
  const tools = all("[data-tool]");
  for (const tool of tools) tool.addEventListener("click", () => update({ tool: tool.dataset.tool }));
  tie("brush", "valueAsNumber");
  watch(["tool"], () => {
    for (const tool of tools) tool.setAttribute("aria-pressed", tool.dataset.tool === state.tool);
    for (const part of all("[data-for-tools]")) part.hidden = !part.dataset.forTools.includes(state.tool);
  });
  byId("undo").addEventListener("click", undo);
}

function onKey(event) {
  const isTyping = event.target.matches("input:not([type=range], [type=checkbox])");
  const isForMenu = event.target.matches("select") && !/^\d$/.test(event.key);
  if (!canEdit() || event.altKey || isTyping || isForMenu) return;
  const key = event.key.toLowerCase();
  const code = KEYS.indexOf(key);
  if (event.ctrlKey || event.metaKey) {
    if (key !== "z" || event.shiftKey) return;
    undo();
  } else if (event.repeat && key !== " ") return;
  else if (code >= 0 && code < marks.classes.length) choose(code);
  else if (state.asking && key === " ") event.repeat || skip();
  else if (state.asking && key === "escape") stopAsking();
  else return;
  event.preventDefault();
}

export function setUpMarking() {
  byId("start-marking").addEventListener("click", enter);
  byId("stop-marking").addEventListener("click", leave);
  byId("save-marks").addEventListener("click", () => saveMarks().catch(fail));
  // The next key is meant for a class.
  byId("gene").addEventListener("change", () => state.marking && byId("canvas").focus({ preventScroll: true }));
  document.addEventListener("keydown", onKey);
  addEventListener("beforeunload", (event) => !isLive && marks.unsaved && marks.canUndo && event.preventDefault());
  watch(["marking"], () => document.body.classList.toggle("marking", state.marking));
  watch(["status", "message", "marking"], showStatus);
  setUpClasses();
  setUpTools();
  setUpPins();
  setUpBrush();
  if (isLive) {
    setUpQuestions();
    setUpOverview();
    setUpAdvice();
    followModel();
    byId("finish").addEventListener("click", () => {
      stopAsking();
      finish();
    });
  }
  keepListening();
}
