// Searching messages. The search is in the address, so it can be shared.

import { get, queryString } from "./api.js";
import { moment } from "./format.js";
import { usePages } from "./loading.js";
import { badge, card, heading, html, link, pagedTable, submitted } from "./ui.js";

const PAGE_ROWS = 50;
/** The server answers with what it found in a bounded search, so a rare match can take several. */
const CALLS_PER_PAGE = 20;

/** @type {Record<string, {tone: Tone, meaning: string}>} */
export const STATES = {
  billed: { tone: "good", meaning: "It was stored and charged once." },
  unbilled: { tone: "good", meaning: "It was passed on without a charge." },
  held: { tone: "warn", meaning: "It is kept, and goes out once its tenant can pay." },
  unrouted: {
    tone: "warn",
    meaning:
      "Nobody held this number then. It is kept, and routed if an allocation covers that time.",
  },
  incomplete: { tone: "warn", meaning: "It waits for the rest of its parts." },
  expired: {
    tone: "bad",
    meaning: "It was held until it expired, and was neither charged nor delivered.",
  },
};

/** @param {Message} message */
export const stateBadge = ({ state }) => badge(STATES[state].tone, state);

/** @param {string | null} id */
export const tenantLink = (id) => id && link(`#/tenants/${id}`, id);

/** Isolated, so that right-to-left text cannot reorder its neighbours. @param {Message} message */
export function content({ erased, text, data_hex }) {
  if (erased) return html`<em>Erased</em>`;
  if (text === null) return html`<em>Not text:</em> <code>${data_hex}</code>`;
  return text === "" ? html`<em>No text</em>` : html`<bdi>${text}</bdi>`;
}

/** @type {import("./ui.js").Column<Message>[]} */
const COLUMNS = [
  ["Received (UTC)", (message) => link(`#/messages/${message.key}`, moment(message.received_at))],
  ["From", (message) => html`<bdi>${message.from ?? "–"}</bdi>`],
  ["To", (message) => html`<bdi>${message.to ?? "–"}</bdi>`],
  ["Text", (message) => html`<span class="clipped">${content(message)}</span>`, "wide"],
  ["Tenant", (message) => tenantLink(message.tenant) ?? "–"],
  ["State", stateBadge],
];

/** @param {{search: Query, whenEmpty: string}} props */
export function MessageList({ search, whenEmpty }) {
  const pages = usePages(async (after) => {
    /** @type {Page<Message>} */
    let page = { items: [], next: after };
    for (let calls = 0; calls < CALLS_PER_PAGE; calls++) {
      page = await get("v1/messages", { ...search, after: page.next, limit: PAGE_ROWS });
      if (page.items.length > 0 || page.next === null) break;
    }
    return page;
  });
  return pagedTable(pages, COLUMNS, whenEmpty);
}

/** @param {SubmitEvent} event */
function search(event) {
  const address = `#/messages${queryString(submitted(event))}`;
  if (location.hash === address) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
}

/** @param {{query: Record<string, string>}} props */
export function MessagesPage({ query }) {
  const { q, tenant, state, since, until } = query;
  const utc = (/** @type {string | undefined} */ minute) => minute && `${minute}:00Z`;
  const criteria = { q, tenant, state, since: utc(since), until: utc(until) };
  const whenEmpty = Object.values(criteria).some(Boolean)
    ? "No message matches. Ids and numbers must be whole. A message that was refused, forwarded or is still queued is not listed."
    : "No message has arrived yet.";
  const option = (/** @type {string} */ name) =>
    html`<option selected=${name === state}>${name}</option>`;
  return [
    heading("Messages", "Open one to see all that happened to it."),
    html`<form class="card fields" role="search" onSubmit=${search}>
      <label class="wide"
        >Id, lock key or number
        <input name="q" type="search" defaultValue=${q} placeholder="+12025550143"
      /></label>
      <label
        >Tenant <input name="tenant" size="12" defaultValue=${tenant} placeholder="any"
      /></label>
      <label
        >State
        <select name="state">
          <option value="">any</option>
          ${Object.keys(STATES).map(option)}
        </select></label
      >
      <label>From (UTC) <input name="since" type="datetime-local" defaultValue=${since} /></label>
      <label>Until (UTC) <input name="until" type="datetime-local" defaultValue=${until} /></label>
      <button class="primary">Search</button>
    </form>`,
    card("Newest first", html`<${MessageList} search=${criteria} whenEmpty=${whenEmpty} />`),
  ];
}
