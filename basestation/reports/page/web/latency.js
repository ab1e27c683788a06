// Latency over time, its distribution, and several runs' distributions in one chart.

const CHART = { height: 210, top: 22, bottom: 186 };
const RUN_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8a6d3b", "#8b95a1"];

const chart = (width, title, ...children) =>
  svg("svg", { width, height: CHART.height, role: "img", "aria-label": title }, children);

function historyCard(run, peers, choice) {
  const card = html("section", { class: "card history" }, heading("Latency over time"));
  if (!run.rounds) return filled(card, {}, [html("p", { class: "soft" }, "No rounds.")]);
  const has = (field) => run.columns.some((column) => column[field]);
  const size = run.columns[0].count;
  let x;
  const holder = canvas((width) => {
    x = scale(-0.5, run.rounds - 0.5, run.unit === "s" ? 58 : 96, width - 6);
    return historyChart(run, x, latencyScale(run, peers), width, choice.trace);
  });
  const columnAt = (at) => run.columns[Math.floor((x.invert(at) + 0.5) / size)];
  const traceIn = (column) =>
    column && run.traces.find((trace) => column.at <= trace.at && trace.at < column.at + column.count);
  tooltips(holder, (at) => columnAt(at) && columnLines(run, columnAt(at), traceIn(columnAt(at))));
  holder.onclick = (event) => {
    const trace = traceIn(columnAt(pointer(event, holder)[0]));
    if (trace) choice.set(trace);
  };
  choice.listen(holder.redraw);
  const what = run.measured ? "measured" : "simulated";
  return filled(card, {}, [holder, legend([
    ["━", "complete", size > 1 ? `${what}: median and range of each ${count(size, "round")}` : what],
    has("predicted") && ["┅", "soft", "predicted"],
    has("partial") && ["●", "partial", "partial"],
    has("failed") && ["✕", "failed", "failed"],
    has("faulty") && ["▼", "fault", "fault"],
    has("plans") && ["◆", "plan", "new plan"],
    choice.trace && ["▮", "edge", "the timeline's round"],
  ])]);
}

function latencyScale(run, peers) {
  const values = peers.filter((peer) => peer.unit === run.unit)
    .flatMap((peer) => peer.columns.flatMap((c) => [...(c.latency ?? []), ...(c.predicted ?? [])]));
  const most = values.reduce((a, b) => Math.max(a, b), 0) || 1;
  if (!run.distribution?.logarithmic) return scale(0, 1.08 * most, CHART.bottom, CHART.top);
  const least = values.reduce((a, b) => Math.min(a, b), most);
  return scale(least / 1.5, most * 1.3, CHART.bottom, CHART.top, true);
}

function historyChart(run, x, y, width, chosen) {
  const { top, bottom } = CHART, columns = run.columns;
  const middle = (column) => x(column.at + (column.count - 1) / 2);
  const band = (c, from, to) => box(x(c.at - 0.5), from, x(c.count) - x(0), Math.max(1, to - from));
  const curve = (value) => columns.map((column, i) => {
    if (value(column) === undefined) return "";
    const joined = i && value(columns[i - 1]) !== undefined;
    return `${joined ? "L" : "M"}${middle(column)} ${y(value(column))}${joined ? "" : "h0.1"}`;
  }).join("");
  const paint = (name, opacity, shapes) => svg("path", { d: shapes.join(""), fill: colour(name), opacity });
  const dotted = columns.filter((c) => c.latency && (c.partial || columns.length <= 100));
  return chart(width, "Latency of each round",
    paint("fault", 0.07, columns.filter((c) => c.faulty).map((c) => band(c, top, bottom))),
    verticalAxis(y, x(-0.5), width - 6, (tick) => amount(tick, run.unit)),
    roundAxis(columns, middle, width),
    chosen && segment(x(chosen.at), top, x(chosen.at), bottom, { stroke: colour("edge"), "stroke-width": 5, opacity: 0.6 }),
    paint("complete", 0.25, columns.filter((c) => c.latency && c.count > 1)
      .map((c) => band(c, y(c.latency[2]), y(c.latency[0])))),
    svg("path", { d: curve((c) => c.latency?.[1]), class: "line", stroke: colour("complete") }),
    svg("path", { d: curve((c) => c.predicted?.[0]), class: "dashed" }),
    dotted.map((c) => svg("circle", {
      cx: middle(c), cy: y(c.latency[1]), r: columns.length > 100 ? 2 : 3,
      fill: colour(c.partial ? "partial" : "complete"),
    })),
    marks(columns.filter((c) => c.faults).map(middle), "fault", "▼", top - 11, true),
    marks(columns.filter((c) => c.plans).map(middle), "plan", "◆", top - 1, true),
    marks(columns.filter((c) => c.failed).map(middle), "failed", "✕", bottom + 4, false),
  );
}

function marks(places, name, symbol, baseline, ruled) {
  const rule = { stroke: colour(name), opacity: 0.5, "stroke-dasharray": "2 3" };
  return places.map((at) => [
    ruled && places.length <= 30 && segment(at, CHART.top, at, CHART.bottom, rule),
    filled(label(at, baseline, symbol, "middle", `mark ${name}`), { style: `fill:${colour(name)}` }, []),
  ]);
}

// A long log is read by the clock, and a short one by its rounds.
function roundAxis(columns, middle, width) {
  const timed = columns[0].count > 1 && columns.every((column) => column.started);
  const oneDay = timed && columns[0].started.slice(0, 10) === columns.at(-1).started.slice(0, 10);
  const name = (column) => (timed ? column.started.slice(...(oneDay ? [11] : [5, 16])) : brief(column.first, 20));
  const room = Math.max(...columns.map((column) => textWidth(name(column)))) + 24;
  const least = (columns.length * room) / (width - 100);
  const step = [1, 2, 5, 10, 20, 25, 50, 75, 100, 125, 250].find((each) => each >= least) ?? 400;
  const fits = (column) => middle(column) - room / 2 > 26 && middle(column) + room / 2 < width + 12;
  return [
    label(0, CHART.height - 6, timed ? "UTC" : "round"),
    columns.filter((column, i) => i % step === 0 && fits(column))
      .map((column) => label(middle(column), CHART.height - 6, name(column), "middle")),
  ];
}

function columnLines(run, column, trace) {
  const [least, median, most] = (column.latency ?? []).map((value) => amount(value, run.unit));
  const many = column.count > 1;
  const tally = (name) => column[name] && (many ? `${column[name]} ${name}` : name);
  return [
    many ? `rounds ${column.first} to ${column.last}` : `round ${column.first}`,
    column.started && `${column.started} UTC`,
    median && (many ? `median ${median}, from ${least} to ${most}` : median),
    column.predicted && `predicted ${amount(column.predicted[0], run.unit)}`,
    ...["partial", "failed", "retried"].map(tally),
    ...(column.faults ?? []).map((fault) => `fault: ${fault}`),
    column.faulty && !column.faults && "an earlier fault lasts",
    ...(column.plans ?? []).map((plan) => `new plan: ${plan}`),
    ...(column.errors ?? []),
    trace && `Click for the timeline of round ${trace.round}`,
  ];
}

function spreadScale({ edges, logarithmic }, width) {
  return scale(edges[0], edges.at(-1), 56, width - 14, logarithmic);
}

function spreadCard(run) {
  const card = html("section", { class: "card spread" }, heading("Distribution of latency"));
  if (!run.distribution) return filled(card, {}, [html("p", { class: "soft" }, "No round has a result.")]);
  const { edges, counts } = run.distribution, { top, bottom, height } = CHART;
  let x;
  const holder = canvas((width) => {
    x = spreadScale(run.distribution, width);
    const y = scale(0, Math.max(...counts), bottom, top + 4);
    // A single slow round among many must still show.
    const bars = counts.map((n, i) => {
      const tall = n && Math.max(2, bottom - y(n));
      return box(x(edges[i]), bottom - tall, x(edges[i + 1]) - x(edges[i]) - 1, tall);
    });
    return chart(width, "Histogram of latency",
      verticalAxis(y, 56, width - 14, (tick) => Number.isInteger(tick) && tick.toLocaleString("en")),
      timeAxis(x, run.unit, bottom, bottom + 4, height - 6, width),
      label(0, top - 8, "rounds"),
      svg("path", { d: bars.join(""), fill: colour("complete"), opacity: 0.8 }),
      percentileMarks(run.figures.slice(0, -1), x, width));
  });
  tooltips(holder, (at) => {
    const i = edges.findLastIndex((edge) => x(edge) <= at);
    const ends = edges.slice(i, i + 2).map((edge) => amount(edge, run.unit));
    return i in counts && [count(counts[i], "round"), ends.join(" to ")];
  });
  return filled(card, {}, [holder]);
}

function percentileMarks(figures, x, width) {
  const groups = [];
  for (const [name, value] of figures) {
    const last = groups.at(-1);
    if (last && x(value) - last.at < textWidth(last.names.join(" ")) + 20) last.names.push(name);
    else groups.push({ at: x(value), names: [name] });
  }
  return [
    figures.map(([, value]) => segment(x(value), CHART.top - 4, x(value), CHART.bottom, { class: "dashed" })),
    groups.map(({ at, names }) => {
      const text = names.join(" "), half = textWidth(text) / 2;
      return label(clamp(at, 48 + half, width - half), CHART.top - 8, text, "middle", "strong");
    }),
  ];
}

function overlay(runs, unit) {
  const shown = runs.filter((run) => run.unit === unit && run.distribution);
  if (shown.length < 2) return null;
  const ink = (run) => RUN_COLOURS[runs.indexOf(run) % RUN_COLOURS.length];
  const y = scale(0, 1, CHART.bottom, 8);
  const holder = canvas((width) => {
    const { edges, logarithmic } = shown[0].distribution;
    const x = spreadScale({ edges: [logarithmic ? edges[0] / 1.2 : 0, 1.03 * edges.at(-1)], logarithmic }, width);
    const curves = shown.map((run) => {
      const steps = run.distribution.quantiles.flatMap((value, i, all) =>
        [Math.max(0, i - 1), i].map((n) => [x(value), y(n / (all.length - 1))]));
      const dashes = ["", "6 3", "2 3"][Math.floor(runs.indexOf(run) / RUN_COLOURS.length)];
      return svg("path", { d: through(steps), class: "line", stroke: ink(run), "stroke-dasharray": dashes },
        svg("title", {}, run.name));
    });
    return chart(width, "Cumulative distribution of each run's latency",
      verticalAxis(y, 56, width - 14, (tick) => `${Math.round(100 * tick)}%`),
      timeAxis(x, unit, 8, CHART.bottom, CHART.height - 6, width), curves);
  });
  const keys = shown.map((run) => html("span", {}, html("b", { style: `color:${ink(run)}` }, "━"), run.name));
  return [heading("Share of rounds done by then"), holder, html("div", { class: "legend" }, keys)];
}
