// Numbers as text.

export const count = (value) => value.toLocaleString("en");

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const percent = (value) => `${Math.round(100 * value)}%`;

export function number(value) {
  const size = Math.abs(value);
  if (size >= 1000) return count(Math.round(value));
  return size >= 0.01 || size === 0 ? value.toFixed(2) : value.toPrecision(2);
}

export function pvalue(value) {
  if (value < 1e-300) return "< 1e-300";
  return value < 0.001 ? value.toExponential(1) : value.toFixed(3);
}
