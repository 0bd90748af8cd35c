// Draws a sheet's image from the tiles of `report/scan.py`.

import { address } from "report/assets.js";

// A decoded tile takes 4 MB.
const MOST_TILES = 150;
const tiles = new Map();

function tileOf(name) {
  let tile = tiles.get(name);
  if (!tile) {
    tile = { image: new Image(), isReady: false };
    tile.image.src = address(name);
    tile.loaded = tile.image.decode().then(() => {
      tile.isReady = true;
    });
    tile.loaded.catch(() => tiles.delete(name));
  }
  tiles.delete(name);
  tiles.set(name, tile);
  return tile;
}

/** The tiles of one level that are in view, with where to draw them. */
function* inView(view, sheet, level) {
  const { scan } = sheet;
  const pixel = scan.step * sheet.scale * 2 ** level;
  const side = scan.tile * pixel;
  const left = sheet.left + scan.x * sheet.scale;
  const top = sheet.top + scan.y * sheet.scale;
  const right = Math.min(left + scan.width * scan.step * sheet.scale, view.width);
  const bottom = Math.min(top + scan.height * scan.step * sheet.scale, view.height);
  if (right <= 0 || bottom <= 0) return;
  const past = (start, end) => Math.ceil((end - start) / side - 1e-9);
  for (let row = Math.max(Math.floor(-top / side), 0); row < past(top, bottom); row++) {
    for (let column = Math.max(Math.floor(-left / side), 0); column < past(left, right); column++) {
      yield {
        name: `${sheet.number}/${level}-${column}-${row}.jpg`,
        x: left + column * side,
        y: top + row * side,
        pixel,
      };
    }
  }
}

/** The coarsest level that has about a pixel for each of the canvas's. */
function levelFor({ scan, scale }) {
  return Math.min(Math.max(Math.floor(0.3 - Math.log2(scan.step * scale)), 0), scan.levels - 1);
}

/** Ask for the tiles that a view needs. Returns a promise for each. */
export function loadTiles(view) {
  const sheets = view.sheets.filter((sheet) => sheet.scan);
  const wanted = sheets.flatMap((sheet) => [...inView(view, sheet, levelFor(sheet))].map(({ name }) => tileOf(name)));
  while (tiles.size > Math.max(MOST_TILES, wanted.length)) tiles.delete(tiles.keys().next().value);
  return wanted.filter((tile) => !tile.isReady).map((tile) => tile.loaded);
}

/** Draw the tiles that have arrived. Coarser ones stand in for the others. */
export function drawScan(context, view, sheet) {
  const wanted = levelFor(sheet);
  const isWhole = [...inView(view, sheet, wanted)].every(({ name }) => tiles.get(name)?.isReady);
  for (
    let level = isWhole ? wanted : sheet.scan.levels - 1;
    level >= (isWhole ? wanted : Math.max(wanted - 1, 0));
    level--
  ) {
    for (const { name, x, y, pixel } of inView(view, sheet, level)) {
      if (!tiles.get(name)?.isReady) continue;
      const { image } = tiles.get(name);
      // Whole pixels, or a pale seam would show between tiles.
      const left = Math.round(x);
      const top = Math.round(y);
      context.drawImage(
        image,
        left,
        top,
        Math.round(x + image.width * pixel) - left,
        Math.round(y + image.height * pixel) - top,
      );
    }
  }
}
