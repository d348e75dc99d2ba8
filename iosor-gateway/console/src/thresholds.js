// What each limit means, and the live value that it acts on.

import { CLASSES, rateNow } from "./activity.js";
import { brief, counted, percent, whole } from "./format.js";

/**
 * `used` is the live value in the limit's own unit, where there is one.
 * @typedef {(live: Live) => {text: string, used?: number | null}} Reading
 * @typedef {[key: string, meaning: string, reading?: Reading]} Threshold
 */

/** @param {string} what @param {string[]} counters @returns {Reading} */
const rate =
  (what, ...counters) =>
  (live) => ({ text: `${brief(rateNow(live, ...counters))}/s ${what}` });

/** A rate that the limit caps. @param {string} what @param {string[]} counters @returns {Reading} */
const capped =
  (what, ...counters) =>
  (live) => ({ ...rate(what, ...counters)(live), used: rateNow(live, ...counters) });

/** @param {string} reason */
const drops = (reason) => [
  `xdp_packets_total/drop/${reason}`,
  `xdp_packets_total/would_drop/${reason}`,
];

/** @param {string} reason */
const excess = (reason) => rate("over", ...drops(reason));

/** @param {string} passed @param {string} dropped */
const budget = (passed, dropped) =>
  capped("offered", `xdp_packets_total/pass/${passed}`, ...drops(dropped));

/** @type {Reading} */
const pressure = ({ status }) => ({
  text: `${percent(status.pressure)} pressure`,
  used: status.pressure,
});

/** @type {Reading} */
const lease = ({ status }) => ({ text: status.xdp.shedding ? "shedding" : "not shedding" });

/** @type {Reading} */
const wouldShed = (live) => {
  const rates = CLASSES.map(
    (name) => `${brief(rateNow(live, `would_shed_total/${name}`))} ${name}`,
  );
  return { text: `Would shed ${rates.join(", ")} a second` };
};

/** @type {{title: string, needsXdp?: boolean, thresholds: Threshold[]}[]} */
export const GROUPS = [
  {
    title: "Admission",
    thresholds: [
      ["observe_only", "Count what would be shed, and admit it.", wouldShed],
      [
        "messages_per_second",
        "New messages on this node. Empty: no fixed rate.",
        capped("offered", "accepted_total", "shed_total"),
      ],
      [
        "burst",
        "How many may come at once. Empty: one second's worth.",
        rate("shed", "shed_total"),
      ],
      [
        "max_in_flight",
        "Requests waiting for a commit.",
        ({ status }) => ({ text: `${whole(status.in_flight)} in flight`, used: status.in_flight }),
      ],
      [
        "max_commit_delay_ms",
        "The wait for a commit that counts as full pressure.",
        ({ status }) => ({
          text: `${brief(status.commit_delay_ms)} ms`,
          used: status.commit_delay_ms,
        }),
      ],
      ["shed_bulk_at", "The pressure, from 0 to 1, at which bulk is shed.", pressure],
      ["shed_normal_at", "The same for normal. The rest is kept for critical.", pressure],
      [
        "sender_promotions_per_minute",
        "How often a session or STOP makes one sender critical.",
        rate("critical in all", "accepted_total/critical"),
      ],
      [
        "peer_failures_per_second",
        "Failed verifications allowed to one address.",
        rate("rejected in all", "rejected_total"),
      ],
      [
        "peer_failure_burst",
        "How many of those may come at once.",
        rate("rejected in all", "rejected_total"),
      ],
    ],
  },
  {
    title: "XDP guard",
    needsXdp: true,
    thresholds: [
      [
        "xdp_observe_only",
        "Count what would be dropped, and pass it.",
        rate("would be dropped", "xdp_packets_total/would_drop"),
      ],
      [
        "xdp_source_syn_per_second",
        "New connections from one unknown source.",
        excess("source_syn_rate"),
      ],
      ["xdp_source_syn_burst", "How many of those may come at once.", excess("source_syn_rate")],
      [
        "xdp_source_packets_per_second",
        "Packets from one unknown source.",
        excess("source_packet_rate"),
      ],
      [
        "xdp_unknown_syn_per_second",
        "New connections from all unknown sources.",
        budget("unknown_syn", "unknown_budget"),
      ],
      [
        "xdp_provider_syn_per_second",
        "New connections from providers' and allowed ranges.",
        budget("provider_syn", "provider_ceiling"),
      ],
      [
        "xdp_learned_syn_per_second",
        "New connections from peers that sent a valid webhook.",
        budget("learned_syn", "learned_ceiling"),
      ],
      [
        "xdp_learned_for",
        "How long such a peer is remembered.",
        ({ status }) => ({ text: counted(status.xdp.learned_peers, "peer") }),
      ],
      [
        "xdp_strays_per_second",
        "Packets that belong to no connection.",
        budget("stray", "stray_budget"),
      ],
    ],
  },
  {
    title: "XDP guard, while shedding",
    needsXdp: true,
    thresholds: [
      [
        "xdp_shed_at_refusals_per_second",
        "The refusals of unknown and bulk sources that start it.",
        rate("refused in all", "rejected_total", "shed_total"),
      ],
      ["xdp_shed_lease", "How long it lasts after they stop.", lease],
      [
        "xdp_shed_source_syn_per_second",
        "New connections from one unknown source.",
        excess("source_syn_rate"),
      ],
      [
        "xdp_shed_source_packets_per_second",
        "Packets from one unknown source.",
        excess("source_packet_rate"),
      ],
      [
        "xdp_shed_unknown_syn_per_second",
        "New connections from all unknown sources.",
        budget("unknown_syn", "unknown_budget"),
      ],
    ],
  },
];
