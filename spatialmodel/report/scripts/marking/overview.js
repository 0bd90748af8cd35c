// While the map is zoomed in on a question, a small picture shows the whole section follow the answers.

import { labelColours } from "report/colours.js";
import { byId } from "report/dom.js";
import { learntLayer } from "report/marking/learnt.js";
import { drawRing } from "report/marking/pins.js";
import { labelsOn } from "report/marking/served.js";
import { fail, hasModel } from "report/marking/store.js";
import { page } from "report/page.js";
import { filled, locate } from "report/raster.js";
import { placesOn } from "report/sheets.js";
import { state, watch } from "report/state.js";

const SIDE = 400;
const MOST_PREDICTED = 15_000;

let latest = null;

async function draw() {
  const canvas = byId("overview");
  const { question } = state;
  latest = question;
  canvas.hidden = !state.asking || (!question && canvas.hidden);
  canvas.setAttribute("aria-busy", state.asking);
  if (!question) return;
  const { width, height } = page.sheets[question.sheet];
  const scale = SIDE / Math.max(width, height);
  const frame = { width: Math.ceil(width * scale), height: Math.ceil(height * scale), left: 0, top: 0, scale };
  const places = await placesOn(question.sheet, "marks");
  const codes = hasModel()
    ? await labelsOn(question.sheet, [0, 0, width, height], MOST_PREDICTED)
    : new Uint8Array(places.x.length);
  if (latest !== question) return;
  Object.assign(canvas, { width: frame.width, height: frame.height });
  const context = canvas.getContext("2d");
  context.drawImage(filled(locate(places, frame), codes, labelColours(learntLayer()), frame), 0, 0);
  drawRing(context, question.x * scale, question.y * scale, 12, 1.6);
  canvas.setAttribute("aria-busy", false);
}

export const setUpOverview = () => watch(["asking", "question"], () => draw().catch(fail));
