// A chart of the last minutes. Its legend shows the values now, or those under the pointer.

import { useEffect, useRef, useState } from "../vendor/hooks.js";
import { brief, clock } from "./format.js";
import { html } from "./ui.js";

const HEIGHT = 132;
const MIN_SPAN_SECONDS = 60;
const DARK = matchMedia("(prefers-color-scheme: dark)");

/** @typedef {{label: string, colour: string, value: (pair: Sample[]) => number | null}} Line */

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/**
 * @param {Line[]} lines @param {(index: number | null) => void} onPoint
 * @returns {import("uplot").Options}
 */
function options(lines, onPoint) {
  const axis = { stroke: () => colour("muted"), ticks: { show: false }, font: "11px system-ui" };
  return {
    width: 0,
    height: HEIGHT,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx ?? null)] },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - MIN_SPAN_SECONDS), last] },
      y: { range: (_, __, most) => [0, Math.max(most * 1.1, 1)] },
    },
    axes: [
      {
        ...axis,
        size: 22,
        space: 90,
        grid: { show: false },
        values: (_, ticks) => ticks.map((tick) => clock(tick * 1000)),
      },
      {
        ...axis,
        size: 42,
        grid: { stroke: () => colour("line"), width: 1 },
        values: (_, ticks) => ticks.map(brief),
      },
    ],
    series: [
      {},
      ...lines.map((line) => ({
        stroke: () => colour(line.colour),
        fill: () => `${colour(line.colour)}14`,
        width: 1.5,
        points: { show: false },
      })),
    ],
  };
}

/** @param {{title: string, samples: Sample[], lines: Line[]}} props */
export function Chart({ title, samples, lines }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const plot = useRef(/** @type {import("uplot") | null} */ (null));
  const [pointed, setPointed] = useState(/** @type {number | null} */ (null));
  const pairs = samples.slice(1).map((sample, index) => [samples[index], sample]);
  const values = lines.map((line) => pairs.map(line.value));

  useEffect(() => {
    const element = /** @type {HTMLElement} */ (box.current);
    const drawn = (plot.current = new uPlot(options(lines, setPointed), undefined, element));
    const resizing = new ResizeObserver(() =>
      drawn.setSize({ width: element.clientWidth, height: HEIGHT }),
    );
    const repaint = () => drawn.redraw();
    resizing.observe(element);
    DARK.addEventListener("change", repaint);
    return () => {
      DARK.removeEventListener("change", repaint);
      resizing.disconnect();
      drawn.destroy();
    };
  }, []);
  useEffect(() => {
    plot.current?.setData([pairs.map(([, sample]) => sample.at_ms / 1000), ...values]);
  }, [samples]);

  const entry = (/** @type {Line} */ line, /** @type {number} */ index) =>
    html`<li>
      <i style=${{ background: `var(--${line.colour})` }}></i>${line.label}
      <b>${brief(values[index].at(pointed ?? -1) ?? null)}</b>
    </li>`;
  return html`<ul class="legend">
      ${lines.map(entry)}
    </ul>
    <div class="chart" ref=${box} role="img" aria-label="Chart: ${title}"></div>`;
}
