// The tree of domains, and the slider that cuts it.

import { byId, drawn } from "report/dom.js";
import { GROUPING, grouping } from "report/grouping.js";
import { layerOf } from "report/layers.js";
import { state, update, watch } from "report/state.js";

// The drawing's width, where its leaves lie, and the height of a leaf's row. The root is on the left.
const WIDTH = 360;
const TIPS = 240;
const ROW = 15;

function drawTree(picture) {
  const { groups, tree } = grouping();
  const [root] = tree.roots;
  const xOf = ({ height }) => TIPS - (TIPS - 15) * (height / (root.height || 1));
  const shapes = [];
  let rows = 0;
  function draw(branch) {
    const x = xOf(branch);
    if (branch.children.length) {
      const [one, other] = branch.children.map(draw);
      shapes.unshift(drawn("path", { class: "axis", d: `M${one.x} ${one.y}H${x}V${other.y}H${other.x}` }));
      return { x, y: (one.y + other.y) / 2 };
    }
    const y = (rows++ + 0.5) * ROW;
    const fill = groups.find(({ leaves }) => leaves.includes(branch.key))?.colour ?? "none";
    shapes.push(drawn("circle", { cx: x, cy: y, r: 4, fill }), drawn("text", { x: x + 8, y: y + 4 }, branch.name));
    return { x, y };
  }
  draw(root);
  const edges = [TIPS, ...tree.joins.map(xOf), 0];
  const cut = (edges[tree.done] + edges[tree.done + 1]) / 2;
  picture.setAttribute("viewBox", `0 0 ${WIDTH} ${rows * ROW}`);
  picture.replaceChildren(...shapes, drawn("path", { id: "cut-line", d: `M${cut} 0V${rows * ROW}` }));
}

export function setUpTree() {
  const slider = byId("cut");
  if (!slider) return;
  slider.addEventListener("input", () => {
    const cut = slider.valueAsNumber === grouping().tree.named ? null : slider.valueAsNumber;
    const isSeen = state.outlines || layerOf(state.layer).groups;
    update({ cut, focus: null, ...(!isSeen && { layer: "domains" }) });
  });
  watch(GROUPING, () => {
    const { most, done } = grouping().tree;
    Object.assign(slider, { max: most, value: most - done });
    drawTree(byId("tree").querySelector("svg"));
  });
}
