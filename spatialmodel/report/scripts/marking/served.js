// The marks as `report/marking/session.py` keeps them, with the model that learns from them.

import { inflate } from "report/assets.js";

export class Unreachable extends Error {}

async function post(name, request = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(request) };
  const response = await fetch(`marking/${name}`, options).catch(() => null);
  // A new server on the same port has another secret.
  if (!response || response.status === 404) throw new Unreachable("The server does not answer.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const ask = async (name, request) => (await post(name, request)).json();

export const status = (isMarking) => ask("state", { isMarking });
export const edit = (change) => ask("edit", change);
export const question = (skip) => ask("question", { skip });
export const advice = () => ask("advice");
export const finish = () => ask("finish");

export async function marksOn(sheet) {
  const values = new Int32Array((await inflate(await post(`${sheet}/marks`))).buffer);
  return { places: values.subarray(0, values.length / 2), codes: values.subarray(values.length / 2) };
}

/** The learnt class of each place within a `box`. Past `most` places, neighbours share one. */
export async function labelsOn(sheet, box, most) {
  return new Uint16Array((await inflate(await post(`${sheet}/labels`, { box, most }))).buffer);
}
