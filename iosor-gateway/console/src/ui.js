// The parts that every page is made of. Preact writes whatever they are given as text.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export const html = htm.bind(h);

/** @param {string} title @param {Children} [note] */
export const heading = (title, note) =>
  html`<header class="heading">
    <h1>${title}</h1>
    <p>${note}</p>
  </header>`;

/** @param {string} title @param {Children} body @param {Children} [aside] */
export const card = (title, body, aside) =>
  html`<section class="card">
    <header>
      <h2>${title}</h2>
      <div class="aside">${aside}</div>
    </header>
    ${body}
  </section>`;

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => html`<span class="badge ${tone}">${text}</span>`;

/** @param {Tone} tone @param {Children} text */
export const notice = (tone, text) =>
  html`<p class="notice ${tone}" role=${tone === "bad" ? "alert" : "status"}>${text}</p>`;

/** @param {string | undefined} error */
export const failure = (error) => error && notice("bad", error);

/** @param {Children} text */
export const empty = (text) => html`<p class="empty">${text}</p>`;

/** @param {string} href @param {Children} text */
export const link = (href, text) => html`<a href=${href}>${text}</a>`;

/** @param {Children} text */
export const code = (text) => html`<code>${text}</code>`;

/** @param {string} label @param {() => void} onClick */
export const button = (label, onClick) =>
  html`<button type="button" onClick=${onClick}>${label}</button>`;

/** @param {string} label @param {string} value @param {Children} note @param {Tone} [tone] */
export const tile = (label, value, note, tone) =>
  html`<div class="tile ${tone}">
    <span>${label}</span><strong>${value}</strong><small>${note}</small>
  </div>`;

/** @param {number} share @param {string} label */
export const meter = (share, label) =>
  html`<span
    class="meter ${share >= 1 ? "bad" : share >= 0.8 ? "warn" : "good"}"
    role="meter"
    aria-label=${label}
    aria-valuenow=${Math.round(Math.min(share, 1) * 100)}
    ><i style=${{ width: `${Math.min(share, 1) * 100}%` }}></i
  ></span>`;

/** Names and their values. One without a value is left out. @param {[string, Children][]} pairs */
export const facts = (pairs) =>
  html`<dl class="facts">
    ${pairs.map(
      ([name, value]) =>
        value &&
        html`<dt>${name}</dt>
          <dd>${value}</dd>`,
    )}
  </dl>`;

/**
 * @template T
 * @typedef {[heading: string, cell: (row: T) => Children, style?: "number" | "wide"]} Column
 */

/**
 * On a narrow screen each row becomes a block of labelled values.
 * @template T
 * @param {T[]} rows @param {Column<T>[]} columns @param {Children} whenEmpty
 */
export function table(rows, columns, whenEmpty) {
  if (rows.length === 0) return empty(whenEmpty);
  const cells = (/** @type {T} */ row) =>
    columns.map(
      ([name, cell, style]) =>
        html`<td class=${style} data-name=${name}><div>${cell(row)}</div></td>`,
    );
  return html`<div class="scroll">
    <table>
      <thead>
        <tr>
          ${columns.map(([name, , style]) => html`<th class=${style}>${name}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${rows.map(
          (row) =>
            html`<tr>
              ${cells(row)}
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;
}

/**
 * Shows data once it is there, and never hides that it is old.
 * @template T
 * @param {Loaded<T>} loaded @param {(data: T) => Children} show
 */
export function whenLoaded({ data, error, reload }, show) {
  const stale = data === undefined ? "" : " What you see is from before.";
  return [
    error && notice("bad", html`<span>${error}${stale}</span>${button("Try again", reload)}`),
    data === undefined ? !error && html`<p class="empty" role="status">Loading…</p>` : show(data),
  ];
}

/**
 * @template T
 * @param {Loaded<Page<T>>} pages @param {Column<T>[]} columns @param {Children} whenEmpty
 */
export const pagedTable = (pages, columns, whenEmpty) =>
  whenLoaded(pages, ({ items, next }) => [
    table(
      items,
      columns,
      next === null ? whenEmpty : "Nothing so far, and there is more to search.",
    ),
    next !== null && html`<p class="more">${button("Show more", pages.reload)}</p>`,
  ]);

/** A form's text fields, trimmed. Keeps the browser from sending it. @param {SubmitEvent} event */
export function submitted(event) {
  event.preventDefault();
  const fields = [...new FormData(/** @type {HTMLFormElement} */ (event.currentTarget))];
  return Object.fromEntries(fields.map(([name, value]) => [name, String(value).trim()]));
}
