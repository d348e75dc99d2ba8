// One tenant: its money, numbers, held messages and dead letters.

import { call, firstRows, get, queryString, tenantPath } from "./api.js";
import { ago, counted, dollars, moment, whole } from "./format.js";
import { useAction, useLoad, usePages } from "./loading.js";
import { MessageList } from "./messages.js";
import { DEAD_REASONS } from "./story.js";
import { spendingMeter, standing } from "./tenants.js";
import {
  badge,
  button,
  card,
  code,
  failure,
  heading,
  html,
  link,
  pagedTable,
  table,
  tile,
  whenLoaded,
} from "./ui.js";

const POLL_MS = 5000;
const MAX_DEAD_LETTERS = 50;

/** @param {{id: string}} props */
function Numbers({ id }) {
  /** @type {Loaded<Page<Allocation>>} */
  const pages = usePages((after) => get("v1/numbers", { tenant: id, after, limit: 25 }));
  const list = pagedTable(
    pages,
    [
      ["Number", ({ number }) => link(`#/messages${queryString({ q: number })}`, number)],
      ["Class", (allocation) => allocation.class],
      ["Source", ({ source }) => source ?? "any", "wide"],
      ["Since (UTC)", ({ since }) => moment(since)],
    ],
    "It holds no numbers.",
  );
  return card("Numbers", list);
}

/** @param {Endpoint} endpoint */
function endpointState({ state, failing_since }) {
  if (state !== "active") return badge("warn", state);
  return failing_since
    ? badge("bad", `failing, first ${ago(failing_since)}`)
    : badge("good", state);
}

/** @param {Endpoint[]} endpoints */
const endpointTable = (endpoints) =>
  table(
    endpoints,
    [
      ["Endpoint", ({ name }) => name],
      ["URL", ({ url }) => code(url ?? "none"), "wide"],
      ["State", endpointState],
      ["Waiting", ({ pending }) => whole(pending), "number"],
      ["Dead letters", ({ dead_letters }) => whole(dead_letters), "number"],
    ],
    "It has no webhook, and pulls its messages from its inbox.",
  );

/** @param {DeadLetter[]} letters */
const deadLetterTable = (letters) =>
  table(
    letters,
    [
      ["Given up (UTC)", ({ dead_at }) => moment(dead_at)],
      ["Key", ({ key }) => link(`#/messages/${key}`, code(key))],
      ["Why", ({ reason }) => DEAD_REASONS[reason], "wide"],
      ["Attempts", ({ attempts }) => whole(attempts), "number"],
    ],
    "No delivery was given up on.",
  );

/** @param {{id: string}} props */
function Deliveries({ id }) {
  const path = `${tenantPath(id)}/webhook`;
  /** @type {Loaded<[{endpoints: Endpoint[]}, DeadLetter[]]>} */
  const loaded = useLoad(
    () => Promise.all([get(path), firstRows(`${path}/dead-letters`, {}, MAX_DEAD_LETTERS)]),
    POLL_MS,
  );
  const action = useAction();
  return whenLoaded(loaded, ([{ endpoints }, letters]) => {
    const total = endpoints.reduce((sum, endpoint) => sum + endpoint.dead_letters, 0);
    const replay = () =>
      confirm(`Send ${counted(total, "dead letter")} to ${id} again?`) &&
      action.run(() => call("POST", `${path}/dead-letters/replay`, {}).then(loaded.reload));
    const aside = total > 0 && [
      total > letters.length && `the first ${letters.length} of ${whole(total)} `,
      button("Replay all", replay),
    ];
    return [
      card("Webhooks", endpointTable(endpoints)),
      card("Dead letters", [failure(action.error), deadLetterTable(letters)], aside),
    ];
  });
}

/** @param {{id: string}} props */
export function TenantPage({ id }) {
  /** @type {Loaded<Tenant>} */
  const loaded = useLoad(() => get(tenantPath(id)), POLL_MS);
  const messages = link(`#/messages${queryString({ tenant: id })}`, "Its messages");
  return [
    heading(id, loaded.data && [standing(loaded.data), " · ", messages]),
    whenLoaded(loaded, (tenant) => [
      html`<div class="tiles">
        ${tile("Balance", dollars(tenant.balance_micros), `${dollars(tenant.price_micros)} a message`)}
        ${tile("Spent this month", dollars(tenant.spent_this_month_micros), [`of ${dollars(tenant.monthly_limit_micros)}`, spendingMeter(tenant)])}
        ${tile("Held", whole(tenant.held), "until they can be paid for", tenant.held ? "warn" : undefined)}
      </div>`,
      html`<${Deliveries} id=${id} />`,
      html`<${Numbers} id=${id} />`,
      card(
        "Held messages",
        html`<${MessageList}
          key=${tenant.held > 0}
          search=${{ tenant: id, state: "held" }}
          whenEmpty="Nothing is held."
        />`,
      ),
    ]),
  ];
}
