// Numbers and times as text.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => WHOLE.format(value);

/** @param {number} value */
export const short = (value) => SHORT.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * @param {number} part
 * @param {number} whole
 */
export const percent = (part, whole) => (whole ? `${Number(((100 * part) / whole).toPrecision(3))}%` : "–");

/**
 * A value in the largest unit that it reaches.
 * @param {number} value
 * @param {[string, number][]} units From the smallest.
 */
function inUnits(value, units) {
  const [unit, size] = units.findLast((each) => value >= each[1]) ?? units[0];
  return `${Number((value / size).toPrecision(3))} ${unit}`;
}

/** @param {number | null} ms */
export function duration(ms) {
  if (ms === null) return "–";
  return ms
    ? inUnits(ms, [
        ["µs", 1e-3],
        ["ms", 1],
        ["s", 1e3],
        ["min", 6e4],
        ["h", 36e5],
      ])
    : "0";
}

/** @param {number} kb */
export const memory = (kb) =>
  inUnits(kb, [
    ["KiB", 1],
    ["MiB", 2 ** 10],
    ["GiB", 2 ** 20],
  ]);

/**
 * The local time, as `2027-03-01 09:00:00.000`.
 * @param {number} ms
 */
export function stamp(ms) {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 6e4);
  return local.toISOString().replace("T", " ").slice(0, -1);
}

/**
 * The local time, with its date unless that is today's.
 * @param {number} ms
 */
export const moment = (ms) =>
  stamp(ms).slice(stamp(ms).startsWith(stamp(Date.now()).slice(0, 10)) ? 11 : 0, 19);

/** @param {string} name */
export const caller = (name) => name || "operator";

/**
 * The least of 1, 2, 5, 10, 20… that is at least `value`.
 * @param {number} value
 */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}
