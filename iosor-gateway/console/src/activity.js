// This node's live state, and the rates that follow from its counters.

import { get } from "./api.js";
import { useLoad } from "./loading.js";

export const WINDOW_MS = 600_000;
export const CLASSES = ["critical", "normal", "bulk"];
const POLL_MS = 2000;
/** "Now" is the last ten seconds. */
const RECENT_SAMPLES = 6;

export const useLive = () => useLoad(refresh, POLL_MS);

/** @param {Live} [before] @returns {Promise<Live>} */
async function refresh(before) {
  /** @type {[Status, {samples: Sample[]}]} */
  const [status, { samples }] = await Promise.all([
    get("v1/status"),
    get("v1/activity", { after: before?.samples.at(-1)?.at_ms }),
  ]);
  // Counters start again with the process, so samples from before it cannot be compared.
  const nowMs = (samples.at(-1) ?? before?.samples.at(-1))?.at_ms ?? 0;
  const oldestMs = nowMs - Math.min(WINDOW_MS, (status.uptime_seconds + 1) * 1000);
  const kept = (before?.samples ?? []).filter((sample) => sample.at_ms >= oldestMs);
  return { status, samples: [...kept, ...samples] };
}

/** @param {string} name @param {string} prefix */
const isUnder = (name, prefix) => name === prefix || name.startsWith(`${prefix}/`);

/**
 * How much each counter under a prefix grew from the first sample to the last.
 * @param {Sample[]} samples @param {string} prefix @returns {[string, number][]}
 */
export function increases(samples, prefix) {
  const last = Object.entries(samples.at(-1)?.values ?? {});
  return last
    .filter(([name]) => isUnder(name, prefix))
    .map(([name, value]) => [name, Math.max(0, value - (samples[0].values[name] ?? 0))]);
}

/** @param {Sample[]} samples */
export const seconds = (samples) =>
  ((samples.at(-1)?.at_ms ?? 0) - (samples[0]?.at_ms ?? 0)) / 1000;

/** Per second, or null without two samples. @param {Sample[]} samples @param {string[]} prefixes */
export function rate(samples, ...prefixes) {
  const grown = prefixes.flatMap((prefix) => increases(samples, prefix));
  const total = grown.reduce((sum, [, count]) => sum + count, 0);
  return seconds(samples) > 0 ? total / seconds(samples) : null;
}

/** @param {Live} live */
export const recent = (live) => live.samples.slice(-RECENT_SAMPLES);

/** @param {Live} live @param {string[]} prefixes */
export const rateNow = (live, ...prefixes) => rate(recent(live), ...prefixes);

/**
 * The time within which this share of commits ended, or null if there were none. Like Prometheus,
 * it interpolates within a bucket and answers the last bound for anything beyond it.
 * @param {Sample[]} samples @param {number} share
 */
export function latencyMs(samples, share) {
  const buckets = increases(samples, "commit_seconds")
    .map(([name, count]) => ({ boundMs: Number(name.split("/")[1]) * 1000, count }))
    .sort((a, b) => a.boundMs - b.boundMs);
  const rank = share * (buckets.at(-1)?.count ?? 0);
  if (rank === 0) return null;
  const index = buckets.findIndex(({ count }) => count >= rank);
  const { boundMs, count } = buckets[index];
  // Bounds double, and buckets that have always been empty are left out.
  const below = buckets[index - 1] ?? { boundMs: boundMs / 2, count: 0 };
  if (boundMs === Infinity) return below.boundMs;
  return below.boundMs + ((boundMs - below.boundMs) * (rank - below.count)) / (count - below.count);
}
