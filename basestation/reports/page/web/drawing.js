"use strict";
// Elements, axes and tooltips. Text enters the document only as text nodes.

const colour = (name) => `var(--${name})`;
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;

// Long ids, such as MAC addresses, differ at their end.
const brief = (text, most = 14) => (text.length > most ? `…${text.slice(1 - most)}` : text);
const textWidth = (text) => 7.7 * text.length;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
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
const button = (text, title, onclick) => html("button", { title, "aria-label": title, onclick }, text);

// Entries are [symbol, colour, text].
const legend = (entries) =>
  html("div", { class: "legend" }, entries.filter(Boolean).map(([symbol, name, text]) =>
    html("span", {}, html("b", { style: `color:${colour(name)}` }, symbol), text)));

// A holder whose content is drawn for its width, and again when that changes.
function canvas(draw, kind = "") {
  const holder = html("div", { class: kind });
  let width = 0;
  holder.redraw = () => width && holder.replaceChildren(draw(width));
  new ResizeObserver(() => {
    if (width === holder.clientWidth) return;
    width = holder.clientWidth;
    holder.redraw();
  }).observe(holder);
  return holder;
}

function pointer(event, holder) {
  const frame = holder.firstChild.getBoundingClientRect();
  return [event.clientX - frame.left, event.clientY - frame.top];
}

// `describe` gives the lines for a point of the holder's picture, or nothing.
function tooltips(holder, describe) {
  const tip = document.getElementById("tip");
  holder.addEventListener("pointerleave", () => (tip.hidden = true));
  holder.addEventListener("pointermove", (event) => {
    const lines = describe(...pointer(event, holder));
    tip.hidden = !lines;
    if (!lines) return;
    tip.textContent = lines.filter(Boolean).join("\n");
    tip.style.left = "0";
    tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${clamp(event.clientY + 14, 0, innerHeight - tip.offsetHeight - 4)}px`;
  });
}

function amount(value, unit, digits = 4) {
  if (unit === "s" && value > 0 && value < 1) return amount(1000 * value, "ms", digits);
  return `${value.toLocaleString("en", { maximumSignificantDigits: digits })} ${unit}`;
}

function scale(low, high, from, to, logarithmic = false) {
  const [f, back] = logarithmic ? [Math.log, Math.exp] : [Number, Number];
  const place = (value) => from + ((f(value) - f(low)) / (f(high) - f(low))) * (to - from);
  place.from = from;
  place.invert = (at) => back(f(low) + ((at - from) / (to - from)) * (f(high) - f(low)));
  place.ticks = (spacing) =>
    (logarithmic ? powers : multiples)(low, high, Math.max(2, Math.abs(to - from) / spacing));
  return place;
}

function multiples(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10].find((each) => (high - low) / (each * power) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function powers(low, high, most) {
  const ticks = [];
  for (let power = 10 ** Math.floor(Math.log10(low)); power <= high; power *= 10) {
    for (const each of Math.log10(high / low) * 2 > most ? [1] : [1, 3]) ticks.push(each * power);
  }
  return ticks.filter((tick) => low <= tick && tick <= high);
}

function verticalAxis(y, left, right, text) {
  return y.ticks(28).filter(text).map((tick) => [
    segment(left, y(tick), right, y(tick), { class: "grid" }),
    label(left - 6, y(tick) + 4, text(tick), "end"),
  ]);
}

function timeAxis(x, unit, top, bottom, baseline, width) {
  return x.ticks(unit === "s" ? 80 : 110).map((tick) => {
    const text = amount(tick, unit, 8), half = textWidth(text) / 2;
    return [
      segment(x(tick), top, x(tick), bottom, { class: "grid" }),
      label(clamp(x(tick), half, width - half), baseline, text, "middle"),
    ];
  });
}
