// Saves the marks as the file that `io/marks.py` reads.

import { inflated } from "report/assets.js";
import { saveCsv } from "report/csv.js";
import { marks, marksOn } from "report/marking/store.js";
import { page } from "report/page.js";

export async function saveMarks() {
  const { sections } = page.marking;
  const byClass = marks.classes.map(() => []);
  for (const sheet of page.sheets.keys()) {
    const { places, codes } = await marksOn(sheet);
    if (!places.length) continue;
    const ids = JSON.parse(new TextDecoder().decode(await inflated(`${sheet}/ids`)));
    for (const [i, place] of places.entries()) byClass[codes[i]].push([sections?.[sheet], ids[place]]);
  }
  const rows = marks.classes.flatMap(({ name }, code) =>
    (byClass[code].length ? byClass[code] : [["", ""]]).map((place) => [...place, name]),
  );
  const table = [["section", "location", "class"], ...rows];
  saveCsv("marks", sections ? table : table.map((row) => row.slice(1)));
}
