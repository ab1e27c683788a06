// The lists in one round's result: a spectrum by frequency, a histogram by bin, and any other by position.

// Up to this many entries have a mark each.
const MARKED_ENTRIES = 100;
// A spectrum's axis goes down to this share of its peak, since rounding errors lie far below.
const NOISE_FLOOR = 1e-12;

// Gives the figure, and a function that shows the lists of a column of the results over time.
function listFigure(run, job, choice, key) {
  const title = job.name ? `Lists of ${job.name}` : "Lists of one round", { listed } = job;
  const names = [...new Set(listed.flatMap(({ lists }) => lists.map(({ name }) => name)))];
  if (!names.length) return { element: html("p", { class: "notes" }, "The lists are too large for the page; --results-csv has them.") };
  const ofTimeline = (trace) => listed.findLast(({ round }) => round === trace.round);
  const follows = run.traces.length > 0 && run.traces.every(ofTimeline);
  const places = listed.map((_, i) => String(i + 1));
  const round = setting(`${key}.round`, follows ? ["timeline", ...places] : places, follows ? "timeline" : places.at(-1));
  const entry = () => (round.value === "timeline" ? ofTimeline(choice.trace) : listed[round.value - 1]);
  const name = setting(`${key}.name`, names, entry().lists[0]?.name);
  const list = () => entry().lists.find((each) => each.name === name.value) ?? { name: name.value, values: [], length: 0 };
  const chart = figure({
    title,
    subject: () => `${run.name}, round ${entry().round}, ${name.value}`,
    controls: [
      menu(`Round of ${title}`, round, [...(follows ? ["the timeline's round"] : []), ...listed.map((each) => `round ${brief(each.round, 24)}`)]),
      names.length > 1 && menu(`Which of ${title}`, name, names.map((each) => brief(each, 40))),
    ],
    draw: (width) => ({ ...listChart(list(), entry().round, width), legend: listLegend(run.results, job, entry(), list()) }),
    table: () => listTable(entry().round, job.name, list()),
  });
  for (const each of [round, name, choice]) each.listen(chart.redraw);
  const ofColumn = (column) => places[listed.findIndex((each) => each.column === column)];
  const show = (column) => {
    round.set(ofColumn(column));
    chart.element.scrollIntoView({ block: "nearest" });
  };
  return { element: chart.element, opener: (column) => ofColumn(column) && (() => show(column)) };
}

// Where each entry begins and ends along the axis, and what it is called there.
function listAxis({ values, edges, frequencies }) {
  if (edges) return { title: "", ends: (i) => [edges[i], edges[i + 1]], text: (i) => `${figures(edges[i])} to ${figures(edges[i + 1])}` };
  if (!frequencies) return { title: "entry", ends: (i) => [i - 0.5, i + 0.5], text: (i) => `entry ${i}` };
  const half = (frequencies[values.length - 1] - frequencies[0]) / (values.length - 1) / 2;
  return { title: "Hz", ends: (i) => [frequencies[i] - half, frequencies[i] + half], text: (i) => `${figures(frequencies[i])} Hz` };
}

// A histogram's bars stand on 0, and a spectrum is read by its powers of ten.
function listScale({ edges, frequencies }, known) {
  const least = Math.min(...known), most = Math.max(...known);
  if (edges) return scale(Math.min(0, least), 1.05 * Math.max(most, 0) || 1, CHART.bottom, CHART.top);
  const floor = Math.max(Math.min(...known.filter((value) => value > 0)), NOISE_FLOOR * most);
  if (frequencies && least >= 0 && most > 100 * floor) return scale(floor / 2, 2 * most, CHART.bottom, CHART.top, true);
  return valueScale(least, most);
}

function listChart(list, round, width) {
  const { name, values, labels, edges } = list, known = values.filter((value) => value !== null);
  const caption = label(0, 11, `${brief(name, 24)}, round ${brief(round, 20)}`);
  if (!known.length) return { pictures: [picture(width, 20, caption)], spots: [] };
  const axis = listAxis(list), y = listScale(list, known), left = valueAxisWidth(y);
  const x = scale(axis.ends(0)[0], axis.ends(values.length - 1)[1], left, width - 6);
  const spans = values.map((_, i) => axis.ends(i).map(x));
  const points = values.map((value, i) => value !== null && [(spans[i][0] + spans[i][1]) / 2, Math.min(CHART.bottom, y(value))]);
  const bar = ([, top], [from, to]) => box(from, top, to - from > 4 ? to - from - 1 : to - from, y(0) - top);
  const drawn = edges ? paint("range", points.map((point, i) => (point ? bar(point, spans[i]) : "")), { class: "bins" }) : [
    svg("path", { d: curve(points), class: "line", stroke: colour("complete") }),
    values.length <= MARKED_ENTRIES && paint("complete", points.filter(Boolean).map((point) => SHAPES.dot(...point, 3))),
  ];
  const ticks = x.ticks(edges ? 90 : 70).filter((tick) => axis.title !== "entry" || Number.isInteger(tick));
  const chart = picture(width, CHART.height,
    verticalAxis(y, left, width - 6, (tick) => figures(tick, 9)),
    horizontalAxis(x, ticks, (tick) => figures(tick, 9), CHART.bottom, CHART.bottom + 4, CHART.height - 6, width),
    label(0, CHART.height - 6, axis.title), caption, drawn, labels && entryNames(labels, points, x(1) - x(0)));
  const spots = spans.map(([from, to], i) => ({
    area: [from, CHART.top, to - from, CHART.bottom - CHART.top],
    lines: () => [axis.text(i), values[i] === null ? "no number" : `${name} ${figures(values[i], 7)}`, labels?.[i]],
  }));
  return { pictures: [chart], spots };
}

// An entry's node or text stands over its mark, if every entry has room for that.
function entryNames(labels, points, room) {
  const names = labels.map((text) => text.replace(/^node (.*?)( at .*)?$/, "$1"));
  const fit = names.every((name) => 0.85 * textWidth(name) + 4 < room);
  return fit && points.map((point, i) => point && label(point[0], point[1] - 7, names[i], "middle", "halo"));
}

function listLegend({ allListed }, { listed }, { complete, omitted }, { values, length, labels }) {
  const numbers = values.some((value) => value !== null);
  return [
    !length && "This list is not among those of this round.",
    length && !numbers && "This list has no number to draw; the table has its entries.",
    numbers && labels?.[0] && `Entry 0: ${labels[0]}. The table has the others.`,
    !complete && "Readings are missing.",
    values.length < length && `The first ${figures(values.length)} of ${count(length, "value")} are drawn; --results-csv has them all.`,
    omitted && `--results-csv has ${count(omitted, "more list")}.`,
    !allListed && `The page holds the lists of ${count(listed.length, "round")}; --since begins with any other, and --results-csv has them all.`,
  ].map((note) => note && ["", "", note]);
}

function listTable(round, job, { name, values, labels, edges, frequencies }) {
  const place = (i) => (edges ? [edges[i], edges[i + 1]] : [frequencies ? frequencies[i] : i]);
  return [
    ["round", "job", "list", ...(edges ? ["from", "to"] : [frequencies ? "frequency_hz" : "entry"]), "value", ...(labels ? ["label"] : [])],
    ...values.map((value, i) => [round, job, name, ...place(i), value, ...(labels ? [labels[i]] : [])]),
  ];
}
