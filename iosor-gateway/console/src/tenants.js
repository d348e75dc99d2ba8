// Every tenant's money at a glance.

import { get } from "./api.js";
import { dollars, whole } from "./format.js";
import { usePages } from "./loading.js";
import { tenantLink } from "./messages.js";
import { badge, card, heading, html, meter, pagedTable, submitted } from "./ui.js";

/** @type {Record<string, string>} */
const OBSTACLES = {
  inactive: "not activated",
  balance: "out of credit",
  monthly_limit: "at its monthly limit",
};

/** @param {Tenant} tenant */
export function standing({ hold_reason, limit_near, balance_micros, low_balance_micros }) {
  if (hold_reason) return badge("bad", OBSTACLES[hold_reason]);
  if (limit_near) return badge("warn", "near its monthly limit");
  return balance_micros < low_balance_micros
    ? badge("warn", "low on credit")
    : badge("good", "active");
}

/** @param {Tenant} tenant */
export const spendingMeter = ({ spent_this_month_micros: spent, monthly_limit_micros: limit }) =>
  meter(limit > 0 ? spent / limit : 1, "Share of the monthly limit spent");

/** @param {Tenant} tenant */
const spending = (tenant) => [
  `${dollars(tenant.spent_this_month_micros)} of ${dollars(tenant.monthly_limit_micros)}`,
  spendingMeter(tenant),
];

/** @param {SubmitEvent} event */
function open(event) {
  location.hash = `#/tenants/${encodeURIComponent(submitted(event).id)}`;
}

export function TenantsPage() {
  /** @type {Loaded<Page<Tenant>>} */
  const pages = usePages((after) => get("v1/tenants", { after }));
  const list = pagedTable(
    pages,
    [
      ["Tenant", (tenant) => tenantLink(tenant.id)],
      ["Standing", standing],
      ["Spent this month", spending, "wide"],
      ["Balance", (tenant) => dollars(tenant.balance_micros), "number"],
      ["Held", (tenant) => whole(tenant.held), "number"],
    ],
    "There are no tenants yet. Create one with PUT /v1/tenants/{id}.",
  );
  const finder = html`<form class="inline" onSubmit=${open}>
    <input name="id" aria-label="A tenant's id" placeholder="Tenant's id" size="14" required />
    <button>Open</button>
  </form>`;
  return [heading("Tenants", "Months are calendar months in UTC."), card("By id", list, finder)];
}
