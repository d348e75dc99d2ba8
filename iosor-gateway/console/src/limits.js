// Each threshold beside what it acts on. Edits gather in a draft, which is applied whole or not at all.

import { useState } from "../vendor/hooks.js";
import { useLive } from "./activity.js";
import { call, get } from "./api.js";
import { counted } from "./format.js";
import { useAction, useLoad } from "./loading.js";
import { Ranges } from "./ranges.js";
import { GROUPS } from "./thresholds.js";
import { button, card, code, failure, heading, html, meter, whenLoaded } from "./ui.js";

const POLL_MS = 2000;

/**
 * `draft` holds what was typed, so that "0." can become "0.5".
 * @typedef {object} Editor
 * @property {Limits} inForce
 * @property {Limits} saved
 * @property {Limits} draft
 * @property {(key: string, value: LimitValue) => void} edit
 * @property {(key: string) => void} reset
 */

/** What is no number goes as it is, for the server to take or explain. @param {LimitValue} typed */
function parsed(typed) {
  if (typeof typed !== "string") return typed;
  if (typed.trim() === "") return null;
  return Number.isFinite(Number(typed)) ? Number(typed) : typed.trim();
}

/** @param {LimitValue} value */
function shown(value) {
  if (typeof value === "boolean") return value ? "on" : "off";
  return String(value ?? "").replaceAll(",", ", ") || "none";
}

/** @param {string} key @param {Editor} editor */
function field(key, { inForce, draft, edit }) {
  const value = key in draft ? draft[key] : inForce[key];
  const input = (/** @type {Event} */ event) => /** @type {HTMLInputElement} */ (event.target);
  const toggle = (/** @type {Event} */ event) => edit(key, input(event).checked);
  const type = (/** @type {Event} */ event) => edit(key, input(event).value);
  return typeof value === "boolean"
    ? html`<input id=${key} type="checkbox" role="switch" checked=${value} onChange=${toggle} />`
    : html`<input
        id=${key}
        value=${value ?? ""}
        placeholder="none"
        autocomplete="off"
        onInput=${type}
      />`;
}

/** @param {import("./thresholds.js").Threshold} threshold @param {Editor} editor @param {Live} [live] */
function row([key, meaning, read], editor, live) {
  const reading = live && read?.(live);
  // The meter follows the draft, so it shows what a change would mean before it is made.
  const limit = parsed(key in editor.draft ? editor.draft[key] : editor.inForce[key]);
  const share =
    reading?.used != null && typeof limit === "number" && limit > 0 && reading.used / limit;
  return html`<div class="limit" key=${key}>
    <label for=${key}>${code(key)}<small>${meaning}</small></label>
    <div class="reading">
      ${reading?.text ?? "–"}${share !== false && meter(share, `${key} in use`)}
    </div>
    <div class="value">
      ${key in editor.saved && button("Reset", () => editor.reset(key))}${field(key, editor)}
    </div>
  </div>`;
}

/** @param {Editor} editor @param {Live} [live] */
function groups(editor, live) {
  const known = GROUPS.flatMap((group) => group.thresholds.map(([key]) => key));
  /** @type {import("./thresholds.js").Threshold[]} */
  const others = Object.keys(editor.inForce)
    .filter((key) => !known.includes(key) && !Array.isArray(editor.inForce[key]))
    .map((key) => [key, ""]);
  const all = others.length ? [...GROUPS, { title: "Other", thresholds: others }] : GROUPS;
  return all.map(({ title, needsXdp, thresholds }) => {
    const isOff = needsXdp && live?.status.xdp.mode === "off";
    const rows = thresholds.map((threshold) => row(threshold, editor, isOff ? undefined : live));
    return card(title, rows, isOff && "off on this node");
  });
}

/** @returns {Promise<{inForce: Limits, saved: Limits}>} */
async function loadLimits() {
  const [inForce, saved] = await Promise.all([get("v1/limits"), get("v1/limits/saved")]);
  return { inForce, saved };
}

export function LimitsPage() {
  const [live, limits, action] = [useLive(), useLoad(loadLimits, POLL_MS), useAction()];
  const [draft, setDraft] = useState(/** @type {Limits} */ ({}));
  const [done, setDone] = useState("");
  const inForce = limits.data?.inForce ?? {};
  const changes = Object.entries(draft)
    .map(([key, typed]) => ({ key, value: parsed(typed) }))
    .filter(({ key, value }) => shown(value) !== shown(inForce[key]));

  /** @param {string} outcome @param {Limits} left @param {() => Promise<unknown>} change */
  const commit = (outcome, left, change) =>
    action.run(async () => {
      await change();
      limits.reload();
      setDraft(left);
      setDone(outcome);
    });
  const apply = () =>
    commit(`${counted(changes.length, "change")} in force.`, {}, () =>
      call("PATCH", "v1/limits", Object.fromEntries(changes.map(({ key, value }) => [key, value]))),
    );
  /** @type {Editor["reset"]} */
  const reset = (key) => {
    const left = Object.fromEntries(Object.entries(draft).filter(([other]) => other !== key));
    commit(`${key} follows the settings file again.`, left, () =>
      call("DELETE", `v1/limits/${key}`),
    );
  };
  /** @type {Editor["edit"]} */
  const edit = (key, value) => {
    setDraft((draft) => ({ ...draft, [key]: value }));
    setDone("");
  };
  const discard = () => action.run(async () => setDraft({}));

  return [
    heading(
      "Limits",
      "A change reaches every node and survives a restart. Reset returns to the settings file.",
    ),
    whenLoaded({ ...limits, error: limits.error ?? live.error }, ({ saved }) => {
      const editor = { inForce, saved, draft, edit, reset };
      const [admission, ...rest] = groups(editor, live.data);
      return [admission, html`<${Ranges} editor=${editor} xdp=${live.data?.status.xdp} />`, rest];
    }),
    html`<div class="draft" hidden=${!changes.length && !done && !action.error}>
      ${failure(action.error)}
      <ul role="status">
        ${changes.map(({ key, value }) => html`<li>${code(key)} ${shown(inForce[key])} → <b>${shown(value)}</b></li>`)}
        ${done && html`<li>${done}</li>`}
      </ul>
      ${changes.length > 0 && [button("Discard", discard), html`<button class="primary" onClick=${apply}>Apply</button>`]}
    </div>`,
  ];
}
