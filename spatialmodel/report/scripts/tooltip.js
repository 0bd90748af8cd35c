// Tells the values of the location under the pointer, under a finger's tap, or for the keyboard in the middle.

import { isBrushing, pointOf } from "report/camera.js";
import { fullTitle } from "report/cohort.js";
import { byId } from "report/dom.js";
import { number, percent } from "report/format.js";
import { GROUPING } from "report/grouping.js";
import { domains, layerOf } from "report/layers.js";
import { mapOf, placeAt } from "report/sheets.js";
import { state, watch } from "report/state.js";

async function lineOf(sheet, layer, x, y) {
  const map = await mapOf(sheet.number, layer);
  const place = map && placeAt(map.places, x, y);
  if (place === null) return null;
  const code = map.codes[place];
  if (layer.groups) return `Domain: ${code ? layer.names[code - 1] : "none"}`;
  if (!code) return `${layer.title}: no value`;
  if (layer.id === "zones") return code > 1 ? "In an interactive zone" : null;
  if (!map.values) return `${layer.title}: ${layer.names[code - 1]}`;
  return `${layer.title}: ${(layer.id === "confidence" ? percent : number)(map.values[code])} ${layer.unit ?? ""}`.trim();
}

async function linesAt(view, point) {
  for (const sheet of view.sheets) {
    const x = (point.x - sheet.left) / sheet.scale;
    const y = (point.y - sheet.top) / sheet.scale;
    if (x < 0 || y < 0 || x > sheet.width || y > sheet.height) continue;
    const layers = [state.layer, ...(domains && !state.marking ? ["domains", "confidence", "zones"] : [])].map(layerOf);
    const lines = (await Promise.all(layers.map((layer) => lineOf(sheet, layer, x, y)))).filter(Boolean);
    return lines.length && sheet.title ? [fullTitle(sheet), ...lines] : lines;
  }
  return [];
}

export function setUpTooltip(canvas, currentView) {
  const tooltip = byId("tooltip");
  const sight = byId("sight");
  let latest = null;
  function hide() {
    latest = null;
    tooltip.hidden = true;
    sight.hidden = true;
  }

  async function show(event) {
    latest = event;
    await new Promise(requestAnimationFrame);
    if (latest !== event) return;
    // The map says so itself when its values cannot be read.
    const lines = isBrushing() ? [] : await linesAt(currentView(), pointOf(event, canvas)).catch(() => []);
    if (latest !== event) return;
    sight.hidden = !event.byKeyboard;
    tooltip.hidden = !lines.length;
    tooltip.textContent = [...new Set(lines)].join("\n");
    const box = canvas.getBoundingClientRect();
    const beside = (position, size, room) =>
      position + 14 + size > room ? Math.max(position - 14 - size, 0) : position + 14;
    tooltip.style.left = `${beside(event.clientX - box.left, tooltip.offsetWidth, box.width)}px`;
    tooltip.style.top = `${beside(event.clientY - box.top, tooltip.offsetHeight, box.height)}px`;
  }

  function showMiddle() {
    const { x, y, width, height } = canvas.getBoundingClientRect();
    show({ clientX: x + width / 2, clientY: y + height / 2, byKeyboard: true });
  }

  canvas.addEventListener("pointermove", (event) => event.buttons || show(event));
  canvas.addEventListener("click", show);
  canvas.addEventListener("mouseleave", hide);
  canvas.addEventListener("blur", hide);
  canvas.addEventListener("focus", () => canvas.matches(":focus-visible") && !state.marking && showMiddle());
  canvas.addEventListener("keydown", ({ key, defaultPrevented: hasMoved }) => {
    if (hasMoved || key === "Enter") showMiddle();
    else if (key === "Escape") hide();
  });
  watch(["camera", "layer", "sheet", "marks", ...GROUPING], hide);
}
