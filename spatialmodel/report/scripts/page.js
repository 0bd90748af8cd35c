// What `report/page.py` tells the scripts: the sheets, layers and genes.

import { byId } from "report/dom.js";

export const page = JSON.parse(byId("manifest").textContent);
