// The writing on the map: names of sections and domains, numbers of zones, and the scale bar.

import { count } from "report/format.js";
import { domains, showsDomains } from "report/layers.js";
import { nameOf, state } from "report/state.js";

export const INK = "#1c2430";
// A sheet that is narrower than this, in pixels of CSS, has no room for names.
const LEAST_TAGGED_WIDTH = 220;

export const font = (ratio, weight = 600) => `${weight} ${13 * ratio}px system-ui, sans-serif`;

export function drawLettering(context, view, layer) {
  context.font = font(view.ratio);
  context.textAlign = "center";
  context.textBaseline = "middle";
  const taken = [];
  const write = (text, x, y) => tag(context, view.ratio, taken, text, x, y);
  for (const sheet of view.sheets) {
    if (view.sheets.length > 1)
      write(sheet.title, sheet.left + (sheet.width * sheet.scale) / 2, sheet.top + 2 * view.ratio);
    if (!state.tags || sheet.width * sheet.scale < LEAST_TAGGED_WIDTH * view.ratio) continue;
    for (const { text, x, y } of tagsOf(sheet, layer))
      write(text, sheet.left + x * sheet.scale, sheet.top + y * sheet.scale);
  }
  if (view.plane.inMicrons) drawScaleBar(context, view);
}

function tagsOf(sheet, layer) {
  if (layer.id === "zones") return sheet.zones.map(({ zone, x, y }) => ({ text: zone, x, y }));
  if (layer.codesOn) return [];
  if (!showsDomains(layer) && !(domains && state.outlines)) return [];
  const tags = sheet.tags.map(({ code, x, y }) => ({ label: domains.names[code], x, y }));
  const isShown = ({ label }) => !showsDomains(layer) || state.focus === null || label === state.focus;
  return tags.filter(isShown).map(({ label, x, y }) => ({ text: nameOf(label), x, y }));
}

/** Write on a white pill, unless that would cover an earlier one. */
function tag(context, ratio, taken, text, x, y) {
  const height = 19 * ratio;
  const width = Math.max(context.measureText(text).width + 10 * ratio, height);
  const covers = (other) => Math.abs(other.x - x) < (other.width + width) / 2 && Math.abs(other.y - y) < height;
  if (taken.some(covers)) return;
  taken.push({ x, y, width });
  context.beginPath();
  context.roundRect(x - width / 2, y - height / 2, width, height, height / 2);
  context.fillStyle = "#fff";
  context.strokeStyle = "#0007";
  context.fill();
  context.stroke();
  context.fillStyle = INK;
  context.fillText(text, x, y + ratio);
}

/** The longest round length that takes at most a quarter of the map's width. */
export function scaleBarOf(view) {
  const longest = view.width / 4 / view.scale;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const microns = decade * [5, 2, 1].find((step) => step * decade <= longest);
  return {
    pixels: microns * view.scale,
    text: microns >= 1000 ? `${count(microns / 1000)} mm` : `${count(microns)} µm`,
  };
}

function drawScaleBar(context, view) {
  const { pixels, text } = scaleBarOf(view);
  const { ratio, height } = view;
  context.fillStyle = "#fffd";
  context.fillRect(6 * ratio, height - 36 * ratio, pixels + 12 * ratio, 30 * ratio);
  context.fillStyle = "#000";
  context.fillRect(12 * ratio, height - 14 * ratio, pixels, 4 * ratio);
  context.fillText(text, 12 * ratio + pixels / 2, height - 25 * ratio);
}
