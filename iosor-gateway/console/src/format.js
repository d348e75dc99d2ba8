// Numbers, money and times as people read them. Times are in UTC, like the logs and exports.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
/** @type {[string, number][]} */
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
];

/** @param {number | null} value */
export const whole = (value) => (value === null ? "–" : WHOLE.format(value));

/** Three digits at most, and none below a tenth. @param {number | null} value */
export const brief = (value) => (value === null ? "–" : BRIEF.format(Math.ceil(value * 10) / 10));

/** Exact. Never three decimals, which read as thousands. @param {number} micros */
export function dollars(micros) {
  const minimumFractionDigits = [2, 4].find((digits) => micros % 10 ** (6 - digits) === 0) ?? 6;
  return `$${(micros / 1e6).toLocaleString("en", { minimumFractionDigits })}`;
}

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {string} time */
export const moment = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)}`;

/** @param {number} ms Since 1970. */
export const clock = (ms) => new Date(ms).toISOString().slice(11, 19);

/** @param {number} seconds */
export function span(seconds) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / length))} ${unit}`;
}

/** @param {string} time */
export const ago = (time) => `${span((Date.now() - Date.parse(time)) / 1000)} ago`;

/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
