// "Ask me": goes to the location whose class would teach the model most, and takes the answer.

import { byId } from "report/dom.js";
import { lookAt } from "report/map.js";
import { LEARNT } from "report/marking/learnt.js";
import { question } from "report/marking/served.js";
import { edit, fail, hasModel, marks } from "report/marking/store.js";
import { page } from "report/page.js";
import { state, update, watch } from "report/state.js";

// The field of view: wide enough to judge the tissue's architecture, and close enough to see its cells.
const FIELD_MICRONS = 600;
const FIELD_PITCHES = { spots: 4, cells: 40 };
const LEAST_FIELD_PIXELS = 200;

// What the reader was looking at before the questions.
let before = null;
// The layer that the questions chose. Any other is the reader's own choice, and stays.
let offered = null;
let turn = 0;

function fieldOf({ pitch, isLattice, microns, scan }) {
  // Without a picture, it is the pattern of the locations around that tells.
  if (!scan) return FIELD_PITCHES.cells * pitch;
  const usual = microns ? FIELD_MICRONS / microns : FIELD_PITCHES[isLattice ? "spots" : "cells"] * pitch;
  return Math.max(usual, FIELD_PITCHES.spots * pitch, LEAST_FIELD_PIXELS * scan.step);
}

function begin() {
  if (state.asking) return;
  before = { sheet: state.sheet, camera: state.camera, layer: state.layer };
  offered = [LEARNT, "domains", "image"].includes(state.layer) ? state.layer : null;
  update({ asking: true, message: "" });
  byId("canvas").focus({ preventScroll: true });
}

export function askAbout(place) {
  begin();
  const sheet = page.sheets[place.sheet];
  if (state.layer === offered) {
    // On a scan, colours would hide the cells and sway the answer.
    offered = sheet.scan ? "image" : hasModel() ? LEARNT : before.layer;
    if (offered !== state.layer) update({ layer: offered, focus: null });
  }
  lookAt(place, fieldOf(sheet));
  update({ question: place });
}

async function askNext(skip = []) {
  const own = ++turn;
  const place = await question(skip).catch(fail);
  if (own !== turn || !state.asking) return;
  if (place) return askAbout(place);
  stopAsking();
  if (place === null) update({ message: "There is nothing left to ask." });
}

/** Close the question, so that a key pressed twice cannot answer the next one unseen. */
function taken() {
  const { sheet, place } = state.question;
  update({ question: null });
  return [{ sheet, places: [place] }];
}

export async function answer(code) {
  if (!state.question) return;
  if (await edit({ do: "mark", at: taken(), name: marks.classes[code].name })) await askNext();
  else stopAsking();
}

export const skip = () => state.question && askNext(taken());

export async function undo() {
  if (state.question) taken();
  await edit({ do: "undo" });
  if (state.asking) await askNext();
}

export function stopAsking() {
  if (!state.asking) return;
  update({ ...before, layer: state.layer === offered ? before.layer : state.layer, asking: false, question: null });
}

export function setUpQuestions() {
  byId("ask").addEventListener("click", () => {
    begin();
    askNext();
  });
  byId("skip").addEventListener("click", skip);
  byId("stop").addEventListener("click", stopAsking);
  watch(["asking", "question"], () => {
    document.body.classList.toggle("asking", state.asking);
    byId("asked").setAttribute("aria-busy", !state.question);
    const { given, likely } = state.question ?? {};
    byId("doubt").textContent = given ? `It is marked ${given}, but looks like ${likely}.` : "";
  });
}
