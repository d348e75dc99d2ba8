// The sources that the XDP guard drops most from, and the ranges that are allowed and denied.

import { get } from "./api.js";
import { whole } from "./format.js";
import { useLoad } from "./loading.js";
import { badge, button, card, code, html, submitted, table, whenLoaded } from "./ui.js";

const POLL_MS = 5000;
const ALLOWED = "xdp_allowed_ranges";
const DENIED = "xdp_denied_ranges";

/** @typedef {{source: string, dropped: number | null}} Noisy */

/** @param {{editor: import("./limits.js").Editor, xdp?: Status["xdp"]}} props */
export function Ranges({ editor, xdp }) {
  /** @type {Loaded<{sources: Noisy[]}>} */
  const noisiest = useLoad(() => get("v1/xdp/sources"), POLL_MS);
  const ranges = (/** @type {string} */ key, limits = { ...editor.inForce, ...editor.draft }) =>
    /** @type {string[]} */ (limits[key] ?? []);
  /** @param {string} range @param {Limits} [limits] */
  const listOf = (range, limits) =>
    [ALLOWED, DENIED].find((key) => ranges(key, limits).includes(range));
  /** Puts a range in one list, or none. @param {string} range @param {string} [list] */
  const move = (range, list) => {
    for (const key of [ALLOWED, DENIED].filter((key) => key === list || key === listOf(range))) {
      const others = ranges(key).filter((other) => other !== range);
      editor.edit(key, key === list ? [...others, range] : others);
    }
  };
  const add = (/** @type {SubmitEvent} */ event) => {
    const { range } = submitted(event);
    const bits = range.includes(":") ? 128 : 32;
    move(range.includes("/") ? range : `${range}/${bits}`, event.submitter?.dataset.list);
    /** @type {HTMLFormElement} */ (event.currentTarget).reset();
  };
  const standing = (/** @type {Noisy} */ { source }) => {
    const list = listOf(source);
    const name = list === DENIED ? "denied" : list ? "allowed" : "unlisted";
    if (list !== listOf(source, editor.inForce)) return badge("warn", `${name}, once applied`);
    return list && badge(list === DENIED ? "bad" : "good", name);
  };
  const actions = (/** @type {Noisy} */ { source }) =>
    listOf(source)
      ? button("Remove", () => move(source))
      : [
          button("Allow", () => move(source, ALLOWED)),
          " ",
          button("Deny", () => move(source, DENIED)),
        ];
  const list = (/** @type {{sources: Noisy[]}} */ { sources }) => {
    const calm = [...ranges(ALLOWED), ...ranges(DENIED)]
      .filter((range) => sources.every(({ source }) => source !== range))
      .map((source) => ({ source, dropped: null }));
    return table(
      [...sources, ...calm],
      [
        ["Source", ({ source }) => code(source)],
        ["Standing", standing, "wide"],
        ["Packets dropped", ({ dropped }) => whole(dropped), "number"],
        ["Change", actions, "number"],
      ],
      xdp?.mode === "off"
        ? "Only the XDP guard counts and stops sources."
        : "No source has lost packets lately.",
    );
  };
  const form = html`<form class="fields" onSubmit=${add}>
    <label class="wide"
      >Address or range <input name="range" placeholder="192.0.2.0/24" required
    /></label>
    <button data-list=${ALLOWED}>Allow</button><button data-list=${DENIED}>Deny</button>
  </form>`;
  const note = xdp?.mode === "off" && "no effect on this node: its XDP guard is off";
  return card("Noisiest sources", [whenLoaded(noisiest, list), form], note);
}
