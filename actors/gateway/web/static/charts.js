// Charts whose shapes stretch with the page, while their labels stay text of the page's size.

import { h, svg } from "./dom.js";

const percent = (share) => `${(share * 100).toFixed(2)}%`;

/** Each label is a share of its axis and a text. Shapes are drawn on a square of 100 from the top left. */
export function plot({ description, xLabels, yLabels, shapes }) {
  const grid = yLabels.map(([share]) => svg("path", { class: "grid", d: `M0 ${100 - share * 100}H100` }));
  return h(
    "div.plot",
    { role: "img", "aria-label": description },
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, grid, shapes),
    yLabels.map(([share, text]) => h("span.y", { style: { bottom: percent(share) } }, text)),
    xLabels.map(([share, text]) => h("span.x", { style: { left: percent(share) } }, text)),
  );
}

export const line = (kind, points) => svg("path", { class: kind, d: points.map(([x, y], index) => `${index ? "L" : "M"}${x * 100} ${100 - y * 100}`).join("") });

export const block = (kind, from, to, height, title) =>
  svg("rect", { class: kind, x: from * 100, width: Math.max(to - from, 0) * 100, y: 100 - height * 100, height: height * 100 }, svg("title", {}, title));

export const legend = (...entries) => h("div.legend.faint", entries.map(([kind, text]) => h("span", h("i", { class: kind }), text)));

export const meter = (share) => h("div.meter", h("i", { style: { width: percent(share) } }));

/** The least round number at or above a value. */
export function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 4, 6, 8, 10].map((step) => step * unit).find((each) => each >= value);
}
