// The writing on the map: names of donors, sections and domains, numbers of zones, and the scale bar.

import { originOf } from "report/cohort.js";
import { count } from "report/format.js";
import { sum } from "report/grouping.js";
import { isInFocus, layerOf } from "report/layers.js";
import { SCALE_BAR_HEIGHT } from "report/layout.js";
import { page } from "report/page.js";
import { state } from "report/state.js";

export const INK = "#1c2430";
// In pixels of CSS: the width of a sheet whose names have their full size, and the smallest legible writing.
const FULL_WIDTH = 260;
const SIZE = 13;
const LEAST_SIZE = 7;
// Side by side, a domain is named in the sheets of which it takes this much.
const LEAST_NAMED_SHARE = 0.03;
// Donors of one condition share a tint.
const TINTS = ["#dfe8f1", "#f6e8d5", "#e0efe0", "#ece2f1"];
const conditions = [...new Set(page.sheets.map(({ condition }) => condition))];

export const font = (ratio, weight = 600) => `${weight} ${SIZE * ratio}px system-ui, sans-serif`;

export function drawLettering(context, view, layer) {
  drawTitles(context, view);
  const taken = [];
  for (const sheet of state.tags ? view.sheets : []) {
    const width = sheet.width * sheet.scale;
    const ratio = Math.min(Math.max(width / FULL_WIDTH, 0.72 * view.ratio), view.ratio);
    for (const { text, x, y } of tagsOf(sheet, layer, view.sheets.length > 1 ? LEAST_NAMED_SHARE : 0)) {
      tag(context, ratio, taken, text, sheet.left + x * sheet.scale, sheet.top + y * sheet.scale, width);
    }
  }
  for (const bar of scaleBarsOf(view)) drawScaleBar(context, bar);
}

/** Over sheets that lie side by side: each one's title, and a band with the donor and the condition. */
export function drawTitles(context, view) {
  Object.assign(context, { textAlign: "center", textBaseline: "middle" });
  if (view.sheets.length === 1) return;
  const { plane, scale, ratio } = view;
  const line = plane.line * scale;
  const size = Math.min(0.72 * line, SIZE * ratio);
  /** Write the first of some texts that fits, if squeezed a little, or else the ends of the last. */
  function write(texts, x, y, room, weight) {
    if (size < LEAST_SIZE * ratio) return;
    Object.assign(context, { fillStyle: INK, font: font(size / SIZE, weight) });
    const text = texts.find((own) => context.measureText(own).width <= 1.4 * room);
    context.fillText(text ?? shortened(context, texts.at(-1), 1.4 * room), x, y, room);
  }
  for (const block of plane.blocks) {
    const [x, y] = [view.left + block.x * scale + 2 * ratio, view.top + block.y * scale];
    const width = block.width * scale - 4 * ratio;
    context.fillStyle = TINTS[conditions.indexOf(block.sheet.condition) % TINTS.length];
    context.fillRect(x, y, width, line);
    const texts = [originOf(block.sheet), block.sheet.donor].filter((text) => text !== null);
    write(texts, x + width / 2, y + line / 2, width - 2 * ratio, 600);
  }
  for (const { title, left, top, width, scale: own } of view.sheets) {
    write([title], left + (width * own) / 2, top - 0.7 * size, 0.95 * plane.cellWidth * scale, 400);
  }
}

/** Names often differ only at their ends, so the middle goes. */
function shortened(context, text, room) {
  const kept = Math.floor((text.length * room) / context.measureText(text).width / 2);
  return 2 * kept + 1 >= text.length ? text : `${text.slice(0, kept)}…${text.slice(text.length - kept)}`;
}

function tagsOf(sheet, layer, leastShare) {
  if (layer.id === "zones") return sheet.zones.map(({ zone, x, y }) => ({ text: zone, x, y }));
  if (layer.codesOn || !(layer.groups || (page.domains && state.outlines))) return [];
  const domains = layerOf("domains");
  const total = sum(domains.groups.map(({ sizes }) => sizes[sheet.number]));
  return domains.groups.flatMap(({ name, atoms, sizes }, code) => {
    if (sizes[sheet.number] < leastShare * total) return [];
    const deepest = sheet.tags[domains.by].find((own) => atoms.includes(own.code));
    return deepest && (!layer.groups || isInFocus(domains, code)) ? [{ ...deepest, text: name }] : [];
  });
}

/** Write on a white pill, unless that would cover an earlier one or the whole sheet. */
function tag(context, ratio, taken, text, x, y, room) {
  context.font = font(ratio);
  const height = 19 * ratio;
  const width = Math.max(context.measureText(text).width + 10 * ratio, height);
  const covers = (other) => Math.abs(other.x - x) < (other.width + width) / 2 && Math.abs(other.y - y) < height;
  if (taken.some(covers) || width > room || 3 * height > room) return;
  taken.push({ x, y, width });
  context.beginPath();
  context.roundRect(x - width / 2, y - height / 2, width, height, height / 2);
  Object.assign(context, { fillStyle: "#fff", strokeStyle: "#0007", lineWidth: ratio });
  context.fill();
  context.stroke();
  context.fillStyle = INK;
  context.fillText(text, x, y + ratio);
}

/** The longest round length that fits in `room` pixels, of which `scale` make a micrometre or a unit. */
function lengthOf(room, scale, inMicrons) {
  const decade = 10 ** Math.floor(Math.log10(room / scale));
  const length = decade * ([5, 2].find((step) => step * decade <= room / scale) ?? 1);
  const inWords = length >= 1000 ? `${count(length / 1000)} mm` : `${count(length)} µm`;
  return { pixels: length * scale, text: inMicrons ? inWords : `${count(length)} ${length === 1 ? "unit" : "units"}` };
}

/** One bar in the corner. Sheets of unknown scale have one each, in the units of their coordinates. */
export function scaleBarsOf({ width, height, ratio, scale, plane, sheets }) {
  if (plane.inMicrons || sheets.length === 1) {
    const length = lengthOf(width / 4, plane.inMicrons ? scale : sheets[0].scale, plane.inMicrons);
    return [{ ...length, x: 0, y: height, ratio }];
  }
  const isLarge = (sheet) => sheet.width * sheet.scale > (FULL_WIDTH / 2) * ratio;
  return sheets.filter(isLarge).map((sheet) => ({
    ...lengthOf((sheet.width * sheet.scale) / 3, sheet.scale / (sheet.microns ?? 1), sheet.microns),
    x: sheet.left,
    y: sheet.top + sheet.height * sheet.scale,
    ratio: 0.7 * ratio,
  }));
}

function drawScaleBar(context, { pixels, text, x, y, ratio }) {
  context.font = font(ratio);
  const width = Math.max(pixels, context.measureText(text).width);
  context.fillStyle = "#fffd";
  context.fillRect(x + 6 * ratio, y - SCALE_BAR_HEIGHT * ratio, width + 12 * ratio, 30 * ratio);
  context.fillStyle = "#000";
  context.fillRect(x + 12 * ratio + (width - pixels) / 2, y - 14 * ratio, pixels, 4 * ratio);
  context.fillText(text, x + 12 * ratio + width / 2, y - 25 * ratio);
}
