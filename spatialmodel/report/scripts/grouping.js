// The domains as the reader now has them: named, merged by sharing a name, and cut from their tree. Every map,
// table, file and sentence takes its domains from here.

import { page } from "report/page.js";
import { state } from "report/state.js";

/** The parts of the state that the grouping follows. */
export const GROUPING = ["names", "cut"];

const stored = (id) => page.layers.find((layer) => layer.id === id) ?? { names: [], colours: [] };
const labels = stored("domains").names;
const leaves = stored("leaves").names;
const { splits = [], unions = [], colours = [] } = page.domains?.tree ?? {};
const partColours = new Map(colours);

export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The labels that have locations. */
export const present = labels.filter((_, code) => page.domains.counted.domains.sizes.some((sizes) => sizes[code]));

export const typedName = (label) => new Map(state.names).get(label);
const given = (label) => typedName(label) ?? label;
const namesakes = (label) => present.filter((other) => given(other) === given(label));

function branchName(key, domain) {
  if (namesakes(domain).length > 1) return `${given(domain)} (part ${key})`;
  if (key === domain || given(domain) === domain) return key === domain ? given(domain) : key;
  return `${given(domain)} ${key.startsWith(domain) ? key.slice(domain.length).trim() : `(part ${key})`}`;
}

/** A domain, or one of its parts, with all that lies below it. */
function branchOf(key, domain, joins) {
  const step = splits.findIndex(({ parent }) => parent === key);
  const children = (splits[step]?.parts ?? []).map((part) => branchOf(part, domain, joins));
  const branch = {
    key,
    name: branchName(key, domain),
    colour: partColours.get(key) ?? stored("domains").colours[labels.indexOf(key)],
    domains: [domain],
    isPart: key !== domain,
    leaves: step < 0 ? [key] : children.flatMap((child) => child.leaves),
    children,
    height: splits[step]?.height ?? 0,
  };
  if (step >= 0) joins[step] = branch;
  return branch;
}

/** The tree's `joins` from the leaves up, of which the first `made` give the domains as they are named. */
function treeOf() {
  const joins = [];
  const tops = new Map(present.map((label) => [label, branchOf(label, label, joins)]));
  function join(one, other, height, name) {
    const children = [tops.get(one), tops.get(other)];
    const [left, right] = children;
    if (left === right) return;
    const domains = present.filter((label) => children.includes(tops.get(label)));
    const union = {
      ...left,
      name: name ?? `${left.name}+${right.name}`,
      domains,
      leaves: [...left.leaves, ...right.leaves],
      children,
      height,
    };
    joins.push(union);
    for (const label of domains) tops.set(label, union);
  }
  const floor = splits.at(-1)?.height ?? 0;
  for (const label of present) {
    const alike = namesakes(label);
    const soFar = alike.slice(0, alike.indexOf(label) + 1);
    const name = label === alike.at(-1) ? given(label) : branchName(soFar.join("+"), label);
    join(alike[0], label, floor, name);
  }
  const made = joins.length;
  for (const { sides, height } of unions) join(...sides, Math.max(height, floor));
  return { joins, made, roots: [...new Set(tops.values())] };
}

function build() {
  const { joins, made, roots } = treeOf();
  const most = joins.length + roots.length;
  const done = state.cut === null ? made : Math.max(most - state.cut, 0);
  const undone = joins.slice(done);
  const below = (branch) => (undone.includes(branch) ? branch.children.flatMap(below) : [branch]);
  const branches = roots.flatMap(below).sort((a, b) => present.indexOf(a.domains[0]) - present.indexOf(b.domains[0]));
  // Parts are told apart by the layer of leaves. All else needs only that of the domains.
  const by = branches.some(({ isPart }) => isPart) ? "leaves" : "domains";
  const groups = branches.map((branch) => {
    const atoms = by === "leaves" ? positions(leaves, branch.leaves) : positions(labels, branch.domains);
    const sizes = page.domains.counted[by].sizes.map((own) => sum(atoms.map((atom) => own[atom])));
    return { ...branch, atoms, sizes, size: sum(sizes) };
  });
  return {
    groups: groups.filter(({ size }) => size),
    by,
    isFitted: done === splits.length,
    tree: { joins, done, roots, most, named: most - made },
  };
}

const positions = (among, names) => names.map((name) => among.indexOf(name)).filter((position) => position >= 0);

let kept = {};

/**
 * The `groups` that are shown. Each has a `key` that outlasts renaming, its `name` and `colour`, the `domains` that it
 * holds or `isPart` of, its `atoms` among the labels of the layer `by`, and its `sizes` by sheet.
 */
export function grouping() {
  if (kept.names !== state.names || kept.cut !== state.cut) kept = { names: state.names, cut: state.cut, is: build() };
  return kept.is;
}

/** The group that holds all of a domain. A divided one has none. */
export const groupOf = (label) => grouping().groups.find(({ domains, isPart }) => !isPart && domains.includes(label));

/** What to call a domain where a row or a sentence is about it alone. Any other text comes back as it is. */
export function nameOf(label) {
  if (!present.includes(label)) return label;
  const group = groupOf(label);
  if (!group || group.domains.length === 1) return branchName(label, label);
  return `${group.name} (part ${namesakes(label).length > 1 ? label : given(label)})`;
}

/** The name that a domain gets in a file of names. Such a file can merge, but not divide. */
export function savedName(label) {
  const { done, most, named } = grouping().tree;
  return most - done < named ? (groupOf(label)?.name ?? label) : given(label);
}

/** The mean Jaccard index of some domains' union with its match, as in `models/domains/search/consensus.py`. */
function unionsReproducibility(codes, { overlaps, parts }) {
  if (codes.some((code) => !parts[code].length)) return Number.NaN;
  const own = codes.flatMap((code) => parts[code]);
  const indices = overlaps.map((table) => {
    const size = sum(own.flatMap((part) => table[part]));
    const matches = own.map((match) => ({
      shared: sum(own.map((part) => table[part][match])),
      size: sum(table.map((row) => row[match])),
    }));
    matches.sort((one, other) => other.shared / (other.size || 1) - one.shared / (one.size || 1));
    const unions = matches.map((_, last) => {
      const total = (name) => sum(matches.slice(0, last + 1).map((match) => match[name]));
      return total("shared") / (size + total("size") - total("shared") || 1);
    });
    return Math.max(...unions);
  });
  return sum(indices) / indices.length;
}

/** A group's mean confidence and reproducibility. They are NaN for a part, and where the model gives none. */
export function scoresOf({ domains, isPart }) {
  if (isPart) return { confidence: Number.NaN, reproducibility: Number.NaN };
  const { counted, probabilities, reproducibility, votes } = page.domains;
  const codes = positions(labels, domains);
  const sizeOf = (code) => sum(counted.domains.sizes.map((sizes) => sizes[code]));
  const mean = (total) => sum(codes.map(total)) / sum(codes.map(sizeOf));
  return {
    confidence: mean((code) => sum(codes.map((other) => probabilities[code][other] ?? Number.NaN))),
    reproducibility: votes
      ? unionsReproducibility(codes, votes)
      : mean((code) => sizeOf(code) * (reproducibility[code] ?? Number.NaN)),
  };
}

/** The share of a group's locations that has no label in one of the user's layers, and then that of each label. */
export function labelShares({ atoms, size }, layerId) {
  const counts = page.domains.counted[grouping().by].crossed[layerId];
  return counts[0].map((_, label) => sum(atoms.map((atom) => counts[atom][label])) / size);
}
