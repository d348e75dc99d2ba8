// The state of each store, and what an operator should hear first.

import { rateNow } from "./activity.js";
import { brief, counted, span, whole } from "./format.js";
import { badge, card, facts, html, link, notice } from "./ui.js";

/** Notices, worst first. @param {Live} live */
export function troubles(live) {
  const { ready, draining, queue, spool, ledger, broker, xdp } = live.status;
  const [shed, wouldShed, deferred, failed, rejected] = [
    "shed",
    "would_shed",
    "deferred",
    "failed",
    "rejected",
  ].map((name) => rateNow(live, `${name}_total`));
  const held = live.samples.at(-1)?.values.held_messages ?? 0;
  const limits = link("#/limits", "See the limits");
  /** @type {[unknown, Tone, string, Children?][]} */
  const checks = [
    [!ready && !draining, "bad", "This node cannot store messages, and refuses them."],
    [!queue.up && ready, "bad", "The queue is unwell, so messages are kept in this node's spool."],
    [broker?.up === false, "bad", "The broker does not answer, so messages wait in the queue."],
    [
      failed,
      "bad",
      `${brief(failed)} messages a second are refused because they cannot be stored.`,
    ],
    [!ledger.up, "bad", "The ledger does not answer, so messages wait in the queue."],
    [
      shed,
      "warn",
      `Shedding ${brief(shed)} messages a second. Their senders are asked to retry.`,
      limits,
    ],
    [
      wouldShed,
      "warn",
      `Only observing: ${brief(wouldShed)} messages a second would be shed.`,
      limits,
    ],
    [
      deferred,
      "warn",
      `${brief(deferred)} messages a second are over a limit, and wait as bulk.`,
      limits,
    ],
    [draining, "warn", "This node is draining, and takes no new messages."],
    [spool.waiting, "warn", `In the spool: ${counted(spool.waiting, "message")}.`],
    [queue.rebuilding_locks, "warn", "Locks are being rebuilt. The ledger stops twins meanwhile."],
    [xdp.shedding, "warn", "The XDP guard is shedding unknown and bulk sources.", limits],
    [rejected, "warn", `${brief(rejected)} requests a second do not verify or cannot be read.`],
    [
      held,
      "warn",
      `Held for payment: ${counted(held, "message")}.`,
      link("#/messages?state=held", "See them"),
    ],
  ];
  return checks
    .filter(([applies]) => applies)
    .map(([, tone, text, action]) => notice(tone, html`<span>${text}</span>${action}`));
}

/** @param {boolean} up @param {string} [detail] */
const store = (up, detail) => html`${up ? badge("good", "up") : badge("bad", "down")} ${detail}`;

/** @param {Status} status */
export function health({ queue, spool, ledger, broker, xdp }) {
  const locks =
    queue.locks !== null &&
    `${counted(queue.locks, "id")}, kept for ${span(queue.window_seconds ?? 0)}`;
  return card(
    "Health",
    facts([
      ["Queue", store(queue.up, queue.kind)],
      ["Locks", locks],
      [
        "Spool",
        queue.kind !== "embedded" &&
          `${whole(spool.waiting)} waiting, ${whole(spool.unconfirmed)} unconfirmed`,
      ],
      ["Ledger", store(ledger.up)],
      ["Broker", broker && store(broker.up, `${whole(broker.backlog)} waiting`)],
      ["XDP guard", badge(xdp.mode === "off" ? "quiet" : "good", xdp.mode)],
    ]),
  );
}
