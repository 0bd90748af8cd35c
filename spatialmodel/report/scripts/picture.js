// Saves a drawing of the map as a PNG, with its key underneath.

import { download, fileName, newCanvas } from "report/dom.js";
import { keyOf } from "report/legend.js";
import { font, INK } from "report/lettering.js";

// In pixels of CSS.
const LINE = 24;
const MARGIN = 12;
const RAMP = 160;

export function savePicture(canvas, overlay) {
  const { ratio, sheets } = overlay.view;
  const picture = newCanvas(canvas.width, 1);
  const context = picture.getContext("2d");
  context.font = font(1);
  const { items, lines } = flowed(context, itemsOf(keyOf(overlay)), canvas.width / ratio);
  picture.height = canvas.height + Math.ceil((lines * LINE + MARGIN) * ratio);
  context.fillStyle = "#fff";
  context.fillRect(0, 0, picture.width, picture.height);
  context.drawImage(canvas, 0, 0);
  context.setTransform(ratio, 0, 0, ratio, 0, canvas.height + (MARGIN * ratio) / 2);
  context.font = font(1);
  context.textBaseline = "middle";
  for (const item of items) drawItem(context, item);
  const name = fileName(overlay.layer.title || "map", sheets.length === 1 && sheets[0].title);
  picture.toBlob((blob) => download(`${name}.png`, blob));
}

/** Each item is a bar of `colours` that is `bar` wide, then its text. */
function itemsOf({ title, entries, ramp }) {
  const scale = ramp ? [{ text: ramp.low }, { text: ramp.high, colours: ramp.colours, bar: RAMP }] : [];
  return [
    { text: title },
    ...scale,
    ...entries.map(({ text, colour }) => ({ text, colours: [colour, colour], bar: 12 })),
  ];
}

function flowed(context, items, width) {
  let x = MARGIN;
  let line = 0;
  const placed = items.map((item) => {
    const indent = item.bar ? item.bar + 5 : 0;
    const length = indent + context.measureText(item.text).width;
    if (x > MARGIN && x + length > width - MARGIN) {
      x = MARGIN;
      line += 1;
    }
    const start = x;
    x += length + MARGIN;
    return { ...item, x: start, y: (line + 0.5) * LINE, indent };
  });
  return { items: placed, lines: line + 1 };
}

function drawItem(context, { text, colours, bar, x, y, indent }) {
  if (bar) {
    const gradient = context.createLinearGradient(x, 0, x + bar, 0);
    for (const [i, colour] of colours.entries()) gradient.addColorStop(i / (colours.length - 1), colour);
    context.fillStyle = gradient;
    context.fillRect(x, y - 6, bar, 12);
  }
  context.fillStyle = INK;
  context.fillText(text, x + indent, y);
}
