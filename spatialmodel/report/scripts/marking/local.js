// The marks of a report that has no server. The browser keeps them, for every tab, until they are saved as a file.

import { page } from "report/page.js";

const KEY = `spatialmodel/marks/${page.marking.id}`;
const MOST_UNDONE = 100;

// For each class, its `name` and its places by sheet.
let classes = [];
let stored = null;
let revision = 0;
let unsaved = "";
const history = [];

/** A private window may have no storage, and any storage may be full. */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    unsaved = "This browser cannot keep the marks.";
  }
}

function become(next) {
  classes = next;
  revision += 1;
}

export async function status() {
  withStorage((storage) => {
    if (storage.getItem(KEY) === stored) return;
    stored = storage.getItem(KEY);
    become(JSON.parse(stored) ?? []);
  });
  const counted = classes.map(({ name, on }) => ({ name, count: Object.values(on).flat().length }));
  return { revision, classes: counted, canUndo: history.length > 0, unsaved };
}

/** Put places into the class `name`, and take them out of all the others. */
function marked(before, at, name) {
  return before.map((own) => {
    const on = { ...own.on };
    for (const { sheet, places } of at) {
      const changed = new Set(places);
      on[sheet] = (on[sheet] ?? []).filter((place) => !changed.has(place)).concat(own.name === name ? places : []);
    }
    return { ...own, on };
  });
}

const alike = (among, name) => among.find((own) => own.name.toLowerCase() === name.toLowerCase());
const added = (before, name) => (alike(before, name) ? before : [...before, { name, on: {} }]);
const removed = (before, name) => before.filter((own) => own.name !== name);

function renamed(name, to) {
  const other = alike(removed(classes, name), to);
  if (!other) return classes.map((own) => (own.name === name ? { ...own, name: to } : own));
  const at = Object.entries(alike(classes, name).on).map(([sheet, places]) => ({ sheet, places }));
  return removed(marked(classes, at, other.name), name);
}

/** As `class_name` in `report/marking/ledger.py`: the saved file must give the name back. */
function checked(name) {
  if (page.marking.refused.includes(name) || name.startsWith("'"))
    throw new Error(`A file of marks would not keep the name ${name}. Choose another.`);
  return name;
}

const EDITS = {
  mark: ({ at, name }) => marked(classes, at, name),
  erase: ({ at }) => marked(classes, at, null),
  add: ({ name }) => added(classes, checked(name)),
  remove: ({ name }) => removed(classes, name),
  rename: ({ name, to }) => renamed(name, checked(to)),
  start: ({ names }) => names.reduce(added, classes),
  undo: () => history.pop() ?? classes,
};

export async function edit(change) {
  await status();
  const next = EDITS[change.do](change);
  if (change.do !== "undo" && history.push(classes) > MOST_UNDONE) history.shift();
  become(next);
  withStorage((storage) => {
    storage.setItem(KEY, JSON.stringify(classes));
    stored = storage.getItem(KEY);
    unsaved = "";
  });
  return status();
}

export async function marksOn(sheet) {
  const own = classes.map(({ on }) => on[sheet] ?? []);
  return { places: own.flat(), codes: own.flatMap((places, code) => places.map(() => code)) };
}
