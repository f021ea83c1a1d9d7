// Numbers, for people.

export const count = (value) => Math.round(value).toLocaleString("en");

export const rate = (value) => (value > 0 && value < 100 ? value.toFixed(1) : count(value));

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

export const duration = (ms) => (ms < 1000 ? `${count(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${power ? rate(value / 1024 ** power) : value} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
