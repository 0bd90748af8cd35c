// Reads the bytes that `report/packing.py` wrote, from the page itself or else from its server.

import { byId } from "report/dom.js";

export const TOP_CODE = 255;

export const address = (name) => byId(`asset/${name}`)?.textContent ?? name;

export async function inflated(name) {
  const response = await fetch(address(name));
  if (!response.ok) throw new Error(`${name} could not be read.`);
  return inflate(response);
}

export async function inflate(response) {
  const stream = response.body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** Join planes of bytes into values. Where a value has fewer planes than bytes, its lowest are zero. */
export function fromPlanes(bytes, Type, planes = Type.BYTES_PER_ELEMENT) {
  const size = Type.BYTES_PER_ELEMENT;
  const count = bytes.length / planes;
  const joined = new Uint8Array(count * size);
  for (let plane = 0; plane < planes; plane++) {
    const offset = size - planes + plane;
    for (let i = 0; i < count; i++) joined[i * size + offset] = bytes[plane * count + i];
  }
  return new Type(joined.buffer);
}

/** One map of a block: a code for each of `count` places, and the value of each code. */
export function codedMap(bytes, position, count) {
  const start = position * (8 + count);
  const [low, high] = new Float32Array(bytes.slice(start, start + 8).buffer);
  const values = Array.from({ length: TOP_CODE + 1 }, (_, code) => low + ((code - 1) * (high - low)) / (TOP_CODE - 1));
  return { codes: bytes.subarray(start + 8, start + 8 + count), values };
}

/** Keep the promises of the last `most` keys. One that fails is asked for again next time. */
export function remembered(most) {
  const kept = new Map();
  return (key, make) => {
    const promise = kept.get(key) ?? make();
    promise.catch(() => kept.delete(key));
    kept.delete(key);
    kept.set(key, promise);
    if (kept.size > most) kept.delete(kept.keys().next().value);
    return promise;
  };
}
