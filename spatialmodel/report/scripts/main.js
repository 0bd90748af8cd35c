// Starts the page: the map first, since readers look there first.

import { setUpCharts } from "report/charts.js";
import { setUpControls } from "report/controls.js";
import { setUpLinks } from "report/links.js";
import { setUpMap } from "report/map.js";
import { setUpMarking } from "report/marking/panel.js";
import { setUpNames } from "report/names.js";
import { page } from "report/page.js";
import { setUpShares } from "report/summaries.js";
import { setUpTables } from "report/tables.js";
import { setUpThumbnails } from "report/thumbnails.js";
import { setUpTree } from "report/tree.js";

setUpControls();
setUpNames();
setUpLinks();
setUpCharts();
setUpTree();
setUpShares();
if (page.sheets.length) await Promise.all([setUpMarking(), setUpMap()]);
await setUpTables();
performance.mark("usable");
if (page.sheets.length) await setUpThumbnails();
document.body.classList.add("ready");
