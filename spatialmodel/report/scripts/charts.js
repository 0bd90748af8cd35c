// Saves a chart as an SVG file, under its caption as the page now shows it.

import { all, download, drawn, fileName } from "report/dom.js";

const LINE_HEIGHT = 18;
const LETTERS_A_LINE = 46;

function save(figure) {
  const picture = figure.querySelector("svg").cloneNode(true);
  const [, , width, height] = picture.getAttribute("viewBox").split(" ").map(Number);
  const captions = all("figcaption > span", figure).map((span) => span.textContent.replace(/\s+/g, " ").trim());
  const lines = captions.flatMap((caption) => caption.match(new RegExp(`.{1,${LETTERS_A_LINE}}(?: |$)|\\S+`, "g")));
  for (const [number, line] of lines.entries()) {
    const y = (number + 1 - lines.length) * LINE_HEIGHT - 2;
    picture.append(drawn("text", { x: width / 2, y }, line.trim()));
  }
  const above = lines.length * LINE_HEIGHT;
  picture.setAttribute("viewBox", `0 ${-above} ${width} ${height + above}`);
  picture.setAttribute("font-family", "Helvetica, Arial, sans-serif");
  const file = new Blob([new XMLSerializer().serializeToString(picture)], { type: "image/svg+xml" });
  download(`${fileName(captions[0])}.svg`, file);
}

export function setUpCharts() {
  document.addEventListener("click", ({ target }) => {
    if (target.matches("[data-save-chart]")) save(target.closest("figure"));
  });
}
