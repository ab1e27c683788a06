"use strict";
// Elements and shapes. Text enters the document only as text nodes.

const colour = (name) => `var(--${name})`;
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;

// Long ids, such as MAC addresses, differ at their end.
const brief = (text, most = 14) => (text.length > most ? `…${text.slice(1 - most)}` : text);
const textWidth = (text) => 7.7 * text.length;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(3)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const label = (x, y, text, anchor = "start", kind = "") =>
  svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
const through = (points) =>
  points.map(([x, y], i) => `${i ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");
const box = (x, y, width, height) =>
  `M${x.toFixed(2)} ${y.toFixed(2)}h${width.toFixed(2)}v${height.toFixed(2)}h${-width.toFixed(2)}z`;
const segment = (x1, y1, x2, y2, attributes) => svg("line", { x1, y1, x2, y2, ...attributes });

const heading = (title, ...controls) => html("div", { class: "bar" }, html("h3", {}, title), controls);
const button = (text, title, onclick) => html("button", { type: "button", title, "aria-label": title, onclick }, text);

const card = (kind, ...children) => html("section", { class: `card ${kind}` }, children);
const emptyCard = (kind, title, why) => card(kind, heading(title), html("p", { class: "soft" }, why));

const picture = (width, height, ...children) =>
  svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` }, ...children);
const paint = (name, shapes, attributes = {}) => svg("path", { d: shapes.join(""), fill: colour(name), ...attributes });

// A line through [x, y] points, broken where one is missing.
const curve = (points) => points.map((point, i) =>
  (point ? `${points[i - 1] ? "L" : "M"}${point[0].toFixed(1)} ${point[1].toFixed(1)}${points[i - 1] ? "" : "h0.1"}` : "")).join("");

const SHAPES = {
  dot: (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0z`,
  diamond: (x, y, r) => `M${x} ${y - 1.3 * r}l${1.3 * r} ${1.3 * r}l${-1.3 * r} ${1.3 * r}l${-1.3 * r} ${-1.3 * r}z`,
  up: (x, y, r) => `M${x} ${y - 1.35 * r}l${1.25 * r} ${2.2 * r}h${-2.5 * r}z`,
  down: (x, y, r) => `M${x} ${y + 1.1 * r}l${1.25 * r} ${-2.2 * r}h${-2.5 * r}z`,
  square: (x, y, r) => box(x - Math.max(r, 4), y - Math.max(r, 4), 2 * Math.max(r, 4), 2 * Math.max(r, 4)),
  cross: (x, y, r) => `M${x - r - 1} ${y - r}h2l${2 * r} ${2 * r}h-2zM${x + r + 1} ${y - r}l${-2 * r} ${2 * r}h-2l${2 * r} ${-2 * r}z`,
};

const searchBox = (title, search) => html("input", {
  type: "search", "aria-label": title, placeholder: title.toLowerCase(), size: 12, autocomplete: "off",
  oninput: (event) => search(event.target.value, false),
  onkeydown: (event) => event.key === "Enter" && search(event.target.value, true),
});
