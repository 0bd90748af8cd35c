// The order in which a cohort's sheets are shown: by condition, and within that by donor.

import { page } from "report/page.js";

/** Lists of the items that share a key, in the order in which the keys first appear. */
export function gathered(items, keyOf) {
  const lists = new Map();
  for (const item of items) lists.set(keyOf(item), [...(lists.get(keyOf(item)) ?? []), item]);
  return [...lists.values()];
}

/** A sheet's donor and condition in words, or "" if neither is known. */
export function originOf({ donor, condition }) {
  const who = donor && (/^(donor|patient|mouse|animal)/i.test(donor) ? donor : `Donor ${donor}`);
  return [who, condition].filter(Boolean).join(" · ");
}

export const fullTitle = (sheet) =>
  originOf(sheet) && sheet.title ? `${sheet.title} (${originOf(sheet)})` : sheet.title;

const numbered = page.sheets.map((sheet, number) => ({ ...sheet, number }));

/** The sheets of each donor in each condition. */
export const origins = gathered(numbered, ({ condition }) => condition).flatMap((own) => gathered(own, originOf));

export const sheetOrder = origins.flat().map(({ number }) => number);
