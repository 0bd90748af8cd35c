// The layer that follows the marks.

import { labelsOn } from "report/marking/served.js";
import { colourOf, hasModel, marks } from "report/marking/store.js";

export const LEARNT = "learnt";
// The most locations that the server predicts for the whole map. More would not show.
const MOST_IN_VIEW = 40_000;

const lastSeen = new Map();

/** With a `box` and its `share` of the map, ask for what is in view. Without, give what was last drawn. */
async function codesOn(sheet, { box, share } = {}) {
  if (!hasModel()) return null;
  const key = JSON.stringify([marks.revision, box]);
  if (box && lastSeen.get(sheet)?.key !== key) {
    const codes = await labelsOn(sheet, box, Math.ceil(MOST_IN_VIEW * share));
    lastSeen.set(sheet, { key, codes });
    return codes;
  }
  return lastSeen.get(sheet)?.codes;
}

export function learntLayer() {
  const names = hasModel() ? marks.classes.map(({ name }) => name) : [];
  return {
    id: LEARNT,
    title: "Learnt from marks",
    group: "Marks",
    places: "marks",
    names,
    colours: names.map((_, code) => colourOf(code)),
    caption: hasModel() ? "" : "This map appears once two classes have marks.",
    codesOn,
  };
}
