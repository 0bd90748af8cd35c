// What each layer is: its title, its key, and where its values lie.

import { LEARNT, learntLayer } from "report/marking/learnt.js";
import { isLive } from "report/marking/store.js";
import { page } from "report/page.js";
import { hasImage, state } from "report/state.js";

const GENE = "gene/";
const geneRanks = new Map(page.genes.names.map((name, rank) => [name, rank]));

const stored = page.layers.map((layer, number) => ({ ...layer, asset: `layer-${number}`, position: 0 }));
export const domains = stored.find((layer) => layer.id === "domains");

function builtIn() {
  const layers = [];
  if (hasImage) layers.push({ id: "image", title: "The image alone", group: "Image", names: [] });
  if (page.nuclei.names.length) {
    layers.push({ id: "nuclei", title: "Nuclei", group: "Image", places: "nuclei", asset: "nuclei", ...page.nuclei });
  }
  if (domains) {
    const caption = "Borders are no finer than the distance between locations.";
    layers.push({ ...domains, id: "outlines", title: domains.title.replace("Domains", "Outlines"), caption });
  }
  return layers;
}

/** Every layer but the genes. */
export const layers = [...(isLive ? [learntLayer()] : []), ...stored.slice(0, 1), ...builtIn(), ...stored.slice(1)];

export const geneLayerId = (gene) => GENE + gene;

export const moduleLayerId = (module) => `${page.moduleKey}:${module}`;

export function layerOf(id) {
  if (id.startsWith(GENE)) return geneLayer(id.slice(GENE.length));
  if (id === LEARNT) return learntLayer();
  const layer = layers.find((other) => other.id === id) ?? { id, title: "", names: [] };
  return id === "tree" ? { ...layer, ...page.tree.cuts[state.cut - 1] } : layer;
}

/** Whether a layer's labels are the domains, which the reader can rename. */
export const showsDomains = (layer) => layer.asset === domains?.asset && layer.asset !== undefined;

function geneLayer(gene) {
  const { mapped, perBlock, unit, colours } = page.genes;
  const rank = geneRanks.get(gene);
  const layer = { id: geneLayerId(gene), title: gene, group: "Gene", names: [] };
  if (rank === undefined) return { ...layer, caption: `No gene is called ${gene}.` };
  if (!mapped) return { ...layer, caption: "The table has no raw counts, so genes cannot be mapped." };
  if (rank >= mapped) {
    return { ...layer, caption: `This file has no room for a map of ${gene}. “spatialmodel view” shows every gene.` };
  }
  const asset = `genes-${Math.floor(rank / perBlock)}`;
  return { ...layer, places: "coarse", asset, position: rank % perBlock, unit, colours };
}
