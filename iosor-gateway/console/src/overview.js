// What arrives, what is turned away and why, and whether the stores are well.

import {
  CLASSES,
  increases,
  latencyMs,
  rate,
  rateNow,
  recent,
  seconds,
  useLive,
} from "./activity.js";
import { get } from "./api.js";
import { Chart } from "./chart.js";
import { ago, brief, counted, percent, span, whole, words } from "./format.js";
import { health, troubles } from "./health.js";
import { useLoad } from "./loading.js";
import { card, empty, heading, html, notice, table, tile, whenLoaded } from "./ui.js";

const SOURCES_EVERY_MS = 5000;

// Each counter of something turned away: what it counts, and why, from its labels.
/** @type {[string, string, (labels: string[]) => string][]} */
const REFUSALS = [
  ["shed_total", "Shed", ([name]) => `A limit or backlog cap was reached for ${name} messages`],
  ["failed_total", "Not stored", () => "The queue could not store them"],
  ["rejected_total", "Rejected", ([source, reason]) => `${words(reason)}, at source ${source}`],
  ["listener_refusals_total", "Cut off", ([port, reason]) => `${words(reason)}, on ${port}`],
  ["xdp_packets_total/drop", "Packets", ([reason]) => `Dropped by XDP: ${words(reason)}`],
  ["duplicates_total", "Twins", () => "Stored before: acknowledged, and not charged again"],
];

/** @param {string} label @param {string} colour @param {string} prefix @returns {import("./chart.js").Line} */
const rateLine = (label, colour, prefix) => ({
  label,
  colour,
  value: (pair) => rate(pair, prefix),
});

/** @param {string} counter */
const byClass = (counter) => CLASSES.map((name) => rateLine(name, name, `${counter}/${name}`));

/** @param {Live} live */
function tiles(live) {
  const shed = rateNow(live, "shed_total", "failed_total");
  return html`<div class="tiles">
    ${tile("Accepted", brief(rateNow(live, "accepted_total")), "messages a second")}
    ${tile("Twins", brief(rateNow(live, "duplicates_total")), "stopped a second")}
    ${tile("Refused", brief(shed), "a second, with 503", shed ? "warn" : undefined)}
    ${tile("Acknowledged in", brief(latencyMs(recent(live), 0.99)), "ms, 99th percentile")}
    ${tile("Backlog", whole(live.status.backlog), "waiting for a worker")}
    ${tile("Pressure", percent(live.status.pressure), "of the fullest limit")}
  </div>`;
}

/** @param {Live} live */
function charts({ samples, status }) {
  /** @param {string} title @param {string} unit @param {import("./chart.js").Line[]} lines */
  const chart = (title, unit, lines) =>
    card(title, html`<${Chart} title=${title} samples=${samples} lines=${lines} />`, unit);
  return html`<div class="grid three">
    ${chart("Accepted", "per second", byClass("accepted_total"))}
    ${chart("Shed", "per second", byClass("shed_total"))}
    ${chart("Twins", "per second", [rateLine("stopped", "accent", "duplicates_total")])}
    ${chart("Acknowledgement latency", "ms", [
      { label: "median", colour: "normal", value: (pair) => latencyMs(pair, 0.5) },
      { label: "99th percentile", colour: "critical", value: (pair) => latencyMs(pair, 0.99) },
    ])}
    ${chart("Backlog", "messages", [
      { label: "queued", colour: "normal", value: ([, sample]) => sample.backlog },
      {
        label: "held for payment",
        colour: "bulk",
        value: ([, { values }]) => values.held_messages ?? 0,
      },
    ])}
    ${
      status.xdp.mode === "off"
        ? card("XDP guard", empty(`Off: ${status.xdp.reason}`))
        : chart("XDP guard", "packets per second", [
            rateLine("passed", "accent", "xdp_packets_total/pass"),
            rateLine("dropped", "bad", "xdp_packets_total/drop"),
            rateLine("would drop", "bulk", "xdp_packets_total/would_drop"),
          ])
    }
  </div>`;
}

/** @param {Live} live */
function refusals(live) {
  const rows = REFUSALS.flatMap(([prefix, what, explain]) =>
    increases(live.samples, prefix)
      .filter(([, count]) => count > 0)
      .map(([name, count]) => ({
        name,
        count,
        what,
        why: explain(name.slice(prefix.length + 1).split("/")),
      })),
  );
  const body = table(
    rows,
    [
      ["What", (row) => row.what],
      ["Why", (row) => row.why, "wide"],
      ["Count", (row) => whole(row.count), "number"],
      ["Now", (row) => `${brief(rateNow(live, row.name))}/s`, "number"],
    ],
    "Nothing was turned away.",
  );
  return card("Turned away", body, `last ${span(seconds(live.samples))}`);
}

function Sources() {
  /** @type {Loaded<{sources: Source[]}>} */
  const loaded = useLoad(() => get("v1/sources"), SOURCES_EVERY_MS);
  const rejections = (/** @type {Source} */ { rejected, recent_rejections: [last] }) =>
    last ? `${counted(rejected, "request")}. The last, ${ago(last.at)}: ${last.detail}` : "None";
  const list = (/** @type {{sources: Source[]}} */ { sources }) =>
    table(
      sources,
      [
        ["Source", (source) => source.name],
        ["Provider", (source) => source.provider],
        ["Last message", ({ last_accepted_at: at }) => (at ? ago(at) : "None since the start")],
        ["Rejected", rejections, "wide"],
      ],
      "This node has no sources.",
    );
  return card("Sources", whenLoaded(loaded, list));
}

export function OverviewPage() {
  const loaded = useLive();
  const status = loaded.data?.status;
  const node =
    status &&
    `This node: ${status.roles.join(" and ")}, version ${status.version}, up for ${span(status.uptime_seconds)}`;
  return [
    heading("Overview", node),
    whenLoaded(loaded, (live) => {
      const found = troubles(live);
      const allWell =
        !loaded.error &&
        notice("good", "All is well: the stores answer and nothing is being shed.");
      return [
        html`<div class="stack">${found.length ? found : allWell}</div>`,
        tiles(live),
        charts(live),
        html`<div class="grid uneven">${refusals(live)}${health(live.status)}</div>`,
        html`<${Sources} />`,
      ];
    }),
  ];
}
