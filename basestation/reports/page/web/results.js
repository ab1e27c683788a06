// Each job's results over time, one field at a time.

// A count says least of what was sensed, so a chart opens on one of these if it can.
const TELLING_FIELDS = ["mean", "peak_hz", "p50", "value", "highest/0"];

function resultsCard(run, choice) {
  if (!run.results) return emptyCard("results", "Results over time", "No result has a number to draw.");
  return card("results", run.results.jobs.map((job, i) => {
    const lists = job.listed.length ? listFigure(run, job, choice, `${run.key}.list${i}`) : {};
    return [lists.element, (job.series.length || !lists.element) && jobFigure(run, job, `${run.key}.field${i}`, lists.opener)];
  }));
}

// `opener(column)` gives a function that shows that column's lists, if the page has them.
function jobFigure(run, job, key, opener) {
  const title = job.name ? `Results of ${job.name}` : "Results over time", { series } = job;
  if (!series.length) return [heading(title), html("p", { class: "soft" }, "No result has a number to draw.")];
  const names = series.map(({ name }) => name);
  const opening = series.find(({ field }) => TELLING_FIELDS.includes(field)) ?? series.find(({ field }) => field !== "count");
  const chosen = setting(key, names, (opening ?? series[0]).name), current = () => series[names.indexOf(chosen.value)];
  const chart = figure({
    title,
    subject: () => `${run.name}, ${chosen.value}`,
    controls: menu(`Field of ${title}`, chosen, names.map((name) => brief(name, 40))),
    draw: (width) => resultsChart(run.results, job, current(), width, opener),
    table: () => resultsTable(run.results, job, current()),
  });
  chosen.listen(chart.redraw);
  return chart.element;
}

function resultsChart({ columns, width: size, stride }, job, { name, field, values, origins }, width, opener) {
  const least = Math.min(...values.flat()), most = Math.max(...values.flat());
  const y = valueScale(least, most), left = valueAxisWidth(y);
  const x = scale(-0.5, columns.length - 0.5, left, width - 6), lacking = new Set(job.lacking);
  const points = values.map(([median], i) => median !== undefined && [x(i), y(median)]);
  const marks = (shape, wanted) => points.map((point, i) => (point && wanted(i) ? SHAPES[shape](...point, 3) : ""));
  const ranges = values.map(([, low, high], i) => (high > low ? box(x(i - 0.5), y(high), x(1) - x(0), y(low) - y(high)) : ""));
  const gaps = job.lacking.filter((i) => !points[i]);
  const chart = picture(width, CHART.height,
    verticalAxis(y, left, width - 6, (tick) => figures(tick, 9)),
    roundAxis(columns, (_, i) => x(i), width, size > 1),
    label(0, 11, brief(name, 40)),
    paint("range", ranges),
    svg("path", { d: curve(points), class: "line", stroke: colour("complete") }),
    paint("complete", marks("dot", (i) => columns.length <= 100 && !lacking.has(i))),
    paint("partial", marks("square", (i) => lacking.has(i))),
    paint("failed", gaps.map((i) => SHAPES.cross(x(i), CHART.bottom, 4))));
  const spots = columns.map((column, i) => ({
    area: [x(i - 0.5), CHART.top, x(1) - x(0), CHART.bottom - CHART.top],
    pick: opener?.(i),
    lines() {
      const [median, low, high] = values[i].map((value) => figures(value, 7));
      const [ofMedian, ofLow, ofHigh] = origins?.[i] ?? [];
      return [
        `${size > 1 ? "from round" : "round"} ${column.first}`, column.started && `${column.started} UTC`,
        median ? `${name} ${median}` : "no value", ofMedian, low && `from ${low} to ${high}`,
        ofLow && `least: ${ofLow}`, ofHigh && `greatest: ${ofHigh}`, lacking.has(i) && "readings are missing",
        opener?.(i) && "Click or press Enter for its lists",
      ];
    },
  }));
  const [end, extreme] = field.startsWith("lowest") ? ["Least", least] : ["Greatest", most];
  const ofExtreme = origins?.flat()[values.flat().indexOf(extreme)];
  const legend = [
    ["line", "complete", size > 1 ? `median of each ${count(size, "result")}` : "result"],
    size > 1 && ["square", "range", "their range"],
    job.lacking.length > gaps.length && ["square", "partial", "readings are missing"],
    gaps.length && ["cross", "failed", "no result"],
    ofExtreme && ["", "", `${end} drawn: ${figures(extreme, 7)}, from ${ofExtreme}.`],
    stride > 1 && ["", "", `One result in ${figures(stride)} is drawn; --results-csv has them all.`],
    job.omitted && ["", "", `--results-csv has ${count(job.omitted, "more field")}.`],
  ];
  return { pictures: [chart], spots, legend };
}

function resultsTable({ columns, width: size }, job, { name, values, origins }) {
  const long = size > 1;
  return [
    [long ? "first_round" : "round", "started_utc", "job", "field", ...(long ? ["median", "least", "most"] : ["value"]), "complete", ...(origins ? ["from"] : [])],
    ...columns.map(({ first, started }, i) => {
      const [median, low = median, high = median] = values[i];
      return [first, started, job.name, name, ...(long ? [median, low, high] : [median]), !job.lacking.includes(i), ...(origins ? [origins[i][0]] : [])];
    }),
  ];
}
