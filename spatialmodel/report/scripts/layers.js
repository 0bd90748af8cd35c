// What each layer is: its title, its key, and where its values lie.

import { grouping, groupOf, nameOf } from "report/grouping.js";
import { LEARNT, learntLayer } from "report/marking/learnt.js";
import { isLive } from "report/marking/store.js";
import { page } from "report/page.js";
import { hasImage, state, update } from "report/state.js";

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
export const layers = [
  ...(isLive ? [learntLayer()] : []),
  ...stored.slice(0, 1),
  ...builtIn(),
  ...stored.slice(1),
].filter(({ id }) => id !== "leaves");

export const moduleLayerId = (module) => `${page.moduleKey}:${module}`;

export function layerOf(id) {
  if (id.startsWith(GENE)) return geneLayer(id.slice(GENE.length));
  if (id === LEARNT) return learntLayer();
  const layer = layers.find((other) => other.id === id) ?? { id, title: "", names: [] };
  return layer.of_domains ? regrouped(layer) : layer;
}

/** A layer of domains as the reader has them. Its `codes` turn those that are stored into those of its `groups`. */
function regrouped(layer) {
  const { groups, by } = grouping();
  if (layer.asset !== domains.asset) {
    // An upsampled map can be named and coloured, but not divided.
    const colours = layer.names.map((label, code) => groupOf(label)?.colour ?? layer.colours[code]);
    return { ...layer, names: layer.names.map(nameOf), colours };
  }
  const { asset, names: atoms } = stored.find(({ id }) => id === by);
  const codes = [0, ...atoms.map((_, atom) => 1 + groups.findIndex((group) => group.atoms.includes(atom)))];
  const names = groups.map(({ name }) => name);
  return { ...layer, asset, codes, groups, by, names, colours: groups.map(({ colour }) => colour) };
}

/** Whether a label is coloured: all are, unless one has the focus. */
export function isInFocus({ groups, names }, code) {
  const chosen = groups ? [groups[code].key, ...groups[code].domains] : [names[code]];
  return state.focus === null || chosen.includes(state.focus);
}

/** Why a gene has no map, if it has none. */
function lackOf(gene) {
  if (!geneRanks.has(gene)) return `No gene is called ${gene}.`;
  if (!page.genes.mapped) return "The table has no raw counts, so genes cannot be mapped.";
  if (geneRanks.get(gene) < page.genes.mapped) return "";
  return `This file has no room for a map of ${gene}. “spatialmodel view” shows every gene.`;
}

/** A gene without a map leaves the view as it is. */
export function showGene(gene) {
  const notice = lackOf(gene);
  update(notice ? { notice } : { layer: GENE + gene, focus: null });
}

function geneLayer(gene) {
  const { perBlock, unit, colours } = page.genes;
  const rank = geneRanks.get(gene);
  const layer = { id: GENE + gene, title: gene, group: "Gene", names: [] };
  // The history may hold a gene of an earlier edition of the page.
  if (lackOf(gene)) return { ...layer, caption: lackOf(gene) };
  const asset = `genes-${Math.floor(rank / perBlock)}`;
  return { ...layer, places: "coarse", asset, position: rank % perBlock, unit, colours };
}
