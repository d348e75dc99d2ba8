// All that happened to one message.

import { call, firstRows, get, queryString, tenantPath } from "./api.js";
import { dollars, moment } from "./format.js";
import { useAction, useLoad } from "./loading.js";
import { STATES, content, stateBadge, tenantLink } from "./messages.js";
import {
  button,
  card,
  code,
  facts,
  failure,
  heading,
  html,
  link,
  notice,
  whenLoaded,
} from "./ui.js";

const POLL_MS = 2000;
const MAX_TWINS = 100;

/** @typedef {{at: string, tone: Tone, title: string, detail: string}} Step */

/** @type {Record<string, string>} */
export const DEAD_REASONS = {
  exhausted: "Every attempt failed",
  overdue: "Its endpoint was failing for days",
  overflow: "Its failing endpoint had too large a backlog",
  erased: "It was erased",
  unreadable: "It could not be made into a request",
};

/** @param {Attempt} attempt */
const succeeded = ({ status }) => status !== null && status >= 200 && status < 300;

/** @param {Story} story @param {Twin[]} twins @returns {Step[]} */
function steps({ message, debit, attempts, deliveries }, twins) {
  /** @param {string | null | undefined} at @param {Tone} tone @param {string} title @param {string} detail */
  const step = (at, tone, title, detail) => (at ? [{ at, tone, title, detail }] : []);
  const all = [
    step(message.sent_at, "quiet", "Sent", "By the provider's clock"),
    step(
      message.received_at,
      "good",
      "Arrived",
      `Locked and stored, from source ${message.source}`,
    ),
    debit
      ? step(
          debit.at,
          "good",
          `Debited ${dollars(debit.amount_micros)}`,
          `Entry ${debit.seq}, which left ${dollars(debit.balance_micros)}`,
        )
      : [],
    ...twins.map((twin) =>
      step(
        twin.seen_at,
        "quiet",
        "Twin stopped",
        `A copy from source ${twin.source}: acknowledged, not charged`,
      ),
    ),
    ...attempts.map((attempt) => {
      const { at, number, endpoint, status, error, duration_ms } = attempt;
      const detail = `Endpoint ${endpoint}: ${status === null ? error : `status ${status}`}, in ${duration_ms} ms`;
      return succeeded(attempt)
        ? step(at, "good", "Delivered", detail)
        : step(at, "warn", `Attempt ${number} failed`, detail);
    }),
    ...deliveries.map(({ dead_at, dead_reason }) =>
      step(dead_at, "bad", "Became a dead letter", DEAD_REASONS[dead_reason ?? ""]),
    ),
  ];
  return all.flat().sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
}

/** The answer to "what happened?", in a line. @param {Story} story @param {() => void} replay */
function outcome({ message, deliveries: [open], attempts }, replay) {
  const { tone, meaning } = STATES[message.state];
  if (open?.dead_at) {
    return notice(
      "bad",
      html`<span>Not delivered: it is a dead letter.</span>${button("Replay", replay)}`,
    );
  }
  if (open?.due_at) {
    const wait =
      open.state === "active"
        ? `the next attempt is due at ${moment(open.due_at)} UTC`
        : `its endpoint is ${open.state}`;
    return notice("warn", `Not delivered yet: ${wait}.`);
  }
  if (attempts.some(succeeded)) return notice("good", `Delivered to ${message.tenant}. ${meaning}`);
  if (tone !== "good") return notice(tone, meaning);
  return notice(
    "quiet",
    `${meaning} No webhook took it or waits for it. The tenant can pull it from its inbox.`,
  );
}

/** @param {Message} message */
function details(message) {
  const number = (/** @type {string | null} */ q) =>
    q && link(`#/messages${queryString({ q })}`, html`<bdi>${q}</bdi>`);
  return [
    html`<blockquote class="sms">${content(message)}</blockquote>`,
    facts([
      ["From", number(message.from)],
      ["To", number(message.to)],
      ["Tenant", tenantLink(message.tenant)],
      ["State", stateBadge(message)],
      ["Class", message.class],
      ["Keyword", message.keyword],
      ["Opt-out", message.opt_out && "yes"],
      [
        "Parts",
        message.parts > 1 && `${message.parts - message.parts_missing} of ${message.parts}`,
      ],
      [
        "Media",
        message.media?.length ? message.media.map((url) => html`<p>${code(url)}</p>`) : null,
      ],
      ["Provider's id", message.id && code(message.id)],
      ["Lock key", code(message.key)],
    ]),
  ];
}

/** @param {Step} step */
const entry = ({ at, tone, title, detail }) =>
  html`<li class=${tone}>
    <b>${title}</b><time datetime=${at} title=${at}>${moment(at)}</time><small>${detail}</small>
  </li>`;

/** @param {{id: string}} props */
export function StoryPage({ id }) {
  /** @type {Loaded<Story>} */
  const loaded = useLoad(() => get(`v1/messages/${encodeURIComponent(id)}`), POLL_MS);
  /** @type {Loaded<Twin[]>} */
  const twins = useLoad(() => firstRows("v1/twins/export", { key: id }, MAX_TWINS));
  const action = useAction();
  const replay = (/** @type {Message} */ { tenant, key }) =>
    action.run(() =>
      call("POST", `${tenantPath(tenant ?? "")}/webhook/dead-letters/${key}/replay`).then(
        loaded.reload,
      ),
    );
  const aboutTwins = (/** @type {Twin[]} */ { length }) =>
    html`<small class="footnote">
      ${length === MAX_TWINS && `These are its first ${MAX_TWINS} twins. `}Twins come from a capped
      log, so old ones may be missing.
    </small>`;
  return [
    heading("Message", link("#/messages", "All messages")),
    whenLoaded(loaded, (story) => [
      outcome(story, () => replay(story.message)),
      failure(action.error),
      html`<div class="grid two">
        ${card("What it says", details(story.message))}
        ${card(
          "What happened",
          [
            html`<ol class="timeline">
              ${steps(story, twins.data ?? []).map(entry)}
            </ol>`,
            whenLoaded(twins, aboutTwins),
          ],
          "UTC",
        )}
      </div>`,
    ]),
  ];
}
