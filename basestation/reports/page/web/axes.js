// Numbers as text, scales, and the axes that several charts share.

const CHART = { height: 210, top: 22, bottom: 186 };
const signed = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(Math.abs(share) < 0.01 ? 2 : 1)}%`;

function figures(value, digits = 6) {
  const extreme = value && (Math.abs(value) >= 1e10 || Math.abs(value) < 1e-5);
  return value.toLocaleString("en", { maximumSignificantDigits: digits, notation: extreme ? "scientific" : "standard" });
}

function amount(value, unit, digits = 4) {
  if (unit === "s" && value > 0 && value < 1) return amount(1000 * value, "ms", digits);
  return `${figures(value, digits)} ${unit}`;
}

function scale(low, high, from, to, logarithmic = false) {
  const [f, back] = logarithmic ? [Math.log, Math.exp] : [Number, Number];
  const place = (value) => from + ((f(value) - f(low)) / (f(high) - f(low))) * (to - from);
  Object.assign(place, { from, to });
  place.invert = (at) => back(f(low) + ((at - from) / (to - from)) * (f(high) - f(low)));
  place.ticks = (spacing) => {
    const ticks = (logarithmic ? powers : multiples)(low, high, Math.max(2, Math.abs(to - from) / spacing));
    if (ticks.length > 1) return ticks;
    // One label gives no scale. The ends of a finer division lie far enough apart.
    const lowest = multiples(low, logarithmic ? Math.min(high, 3 * low) : high, 6)[0];
    return [lowest, multiples(low, high, 6).at(-1)];
  };
  return place;
}

// For values that need not be near 0.
function valueScale(least, most) {
  const margin = Math.max(0.08 * (most - least), 1e-7 * Math.abs(most)) * (most > least ? 1 : 1e6) || 1;
  return scale(least - margin, most + margin, CHART.bottom, CHART.top);
}

const valueAxisWidth = (y) => Math.max(40, ...y.ticks(28).map((tick) => textWidth(figures(tick, 9)))) + 10;

const shows = (x, value) => Math.min(x.from, x.to) - 0.5 <= x(value) && x(value) <= Math.max(x.from, x.to) + 0.5;
const rule = (x, time, top, bottom, kind) => shows(x, time) && segment(x(time), top, x(time), bottom, { class: kind });

function multiples(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10].find((each) => (high - low) / (each * power) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step + 0);
}

function powers(low, high, most) {
  const ticks = [];
  for (let power = 10 ** Math.floor(Math.log10(low)); power <= high; power *= 10) {
    for (const each of Math.log10(high / low) * 2 > most ? [1] : [1, 3]) ticks.push(each * power);
  }
  const within = ticks.filter((tick) => low <= tick && tick <= high);
  return within.filter((_, i) => i % Math.ceil(within.length / (most + 1)) === 0);
}

function verticalAxis(y, left, right, text) {
  return y.ticks(28).filter(text).map((tick) => [
    segment(left, y(tick), right, y(tick), { class: "grid" }),
    label(left - 6, y(tick) + 4, text(tick), "end"),
  ]);
}

const timeTicks = (x, unit) => x.ticks(unit === "s" ? 80 : 110);

const timeAxis = (x, unit, ...frame) => horizontalAxis(x, timeTicks(x, unit), (tick) => amount(tick, unit, 8), ...frame);

function horizontalAxis(x, ticks, textOf, top, bottom, baseline, width) {
  return ticks.map((tick) => {
    const text = textOf(tick), half = textWidth(text) / 2;
    return [
      segment(x(tick), top, x(tick), bottom, { class: "grid" }),
      label(clamp(x(tick), half, width - half), baseline, text, "middle"),
    ];
  });
}

// A long log is read by the clock, and a short one by its rounds.
function roundAxis(columns, middle, width, long) {
  const timed = long && columns.every((column) => column.started);
  const oneDay = timed && columns[0].started.slice(0, 10) === columns.at(-1).started.slice(0, 10);
  const name = (column) => (timed ? column.started.slice(...(oneDay ? [11] : [5, 16])) : brief(column.first, 20));
  const room = Math.max(...columns.map((column) => textWidth(name(column)))) + 24;
  const least = (columns.length * room) / (width - 100);
  const step = [1, 2, 5, 10, 20, 25, 50, 75, 100, 125, 250].find((each) => each >= least) ?? 400;
  const fits = (at) => at - room / 2 > 26 && at + room / 2 < width + 12;
  const y = CHART.height - 6, even = columns.flatMap((column, i) =>
    (i % step === 0 && fits(middle(column, i)) ? [label(middle(column, i), y, name(column), "middle")] : []));
  // On a narrow screen, only the two ends may have room.
  const end = (column) => brief(name(column), Math.floor((width - 56) / 2 / textWidth("0")));
  const ends = [label(44, y, end(columns[0])), label(width, y, end(columns.at(-1)), "end")];
  return [label(0, y, timed ? "UTC" : "round"), even.length < Math.min(2, columns.length) ? ends : even];
}

// A run has several deadlines if its scenario changed.
const deadlinesOf = (run) => [...new Set(run.columns.map((column) => column.deadline))].filter(Boolean);

// An axis reaches to the deadlines, unless that would leave the latencies no room.
const reachOf = (most, deadlines) => Math.max(most, ...deadlines.filter((deadline) => deadline < 10 * most));

// A deadline counts from the slot's start, and the axis from `origin` after that.
function deadlineEntry(deadlines, axis, origin = 0) {
  if (!deadlines.length) return null;
  const text = `deadline ${deadlines.map((deadline) => amount(deadline, "s")).join(", ")}`;
  return deadlines.some((deadline) => shows(axis, deadline - origin)) ? ["long", "deadline", text] : ["", "", `${text}, outside the chart`];
}
