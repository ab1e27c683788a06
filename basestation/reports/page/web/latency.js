// Latency over time, with the rounds' faults, failures and new plans.

function historyCard(run, choice, peers) {
  if (!run.rounds) return emptyCard("history", "Latency over time", "No rounds.");
  const chart = figure({
    title: "Latency over time",
    subject: () => run.name,
    table: () => historyTable(run),
    draw(width) {
      const x = scale(-0.5, run.rounds - 0.5, run.unit === "s" ? 58 : 96, width - 6);
      const spots = run.columns.map((column) => {
        const trace = choice.within(column.at, column.at + column.count - 1);
        return {
          area: [x(column.at - 0.5), CHART.top, x(column.count) - x(0), CHART.bottom - CHART.top],
          lines: () => [...columnLines(run, column), choice.offer(trace)],
          pick: () => choice.open(trace),
        };
      });
      const y = latencyScale(run, peers);
      return { pictures: [historyPicture(run, x, y, width, choice.trace)], spots, legend: historyLegend(run, choice, y) };
    },
  });
  choice.listen(chart.render);
  return card("history", chart.element);
}

function historyLegend(run, choice, y) {
  const has = (field) => run.columns.some((column) => column[field]);
  const size = run.columns[0].count, what = run.measured ? "measured" : "simulated";
  return [
    ["line", "complete", size > 1 ? `${what}: median of each ${count(size, "round")}` : what],
    size > 1 && ["square", "range", "their range"],
    has("predicted") && ["dashes", "soft", "predicted"],
    has("range") && ["wide", "rule", "predicted range"],
    deadlineEntry(deadlinesOf(run), y),
    has("late") && ["up", "late", `late: ${count(run.columns.reduce((sum, c) => sum + (c.late ?? 0), 0), "round")}`],
    run.slowest && ["ring", "ink", `slowest: round ${brief(run.slowest.round, 24)}, ${amount(run.slowest.latency, run.unit)}`],
    has("partial") && ["square", "partial", "partial"],
    has("failed") && ["cross", "failed", "failed"],
    has("faulty") && ["down", "fault", "fault"],
    has("plans") && ["diamond", "plan", "new plan"],
    has("changes") && ["line", "plan", "the scenario changed"],
    choice.trace && ["wide", "edge", "the timeline's round", "unsaved"],
  ];
}

function latencyScale(run, peers) {
  const alike = peers.filter((peer) => peer.unit === run.unit), deadlines = alike.flatMap(deadlinesOf);
  const values = alike
    .flatMap((peer) => peer.columns.flatMap((c) => [...(c.latency ?? []), ...(c.predicted ?? []), ...(c.range ?? [])]));
  const most = reachOf(values.reduce((a, b) => Math.max(a, b), 0) || 1, deadlines), top = CHART.top + 8;
  if (!run.distribution?.logarithmic) return scale(0, 1.08 * most, CHART.bottom, top);
  const least = [...values, ...deadlines].reduce((a, b) => Math.min(a, b), most);
  return scale(least / 1.5, most * 1.3, CHART.bottom, top, true);
}

function historyPicture(run, x, y, width, chosen) {
  const { top, bottom } = CHART, { columns, slowest } = run, crowded = columns.length > 100;
  const middle = (column) => x(column.at + (column.count - 1) / 2);
  const band = (c, from, to) => box(x(c.at - 0.5), from, x(c.count) - x(0), Math.max(1, to - from));
  const line = (value) => curve(columns.map((c) => value(c) !== undefined && [middle(c), y(value(c))]));
  const marks = (name, shape, height, wanted) => columns.filter(wanted)
    .map((c) => paint(name, [SHAPES[shape](middle(c), height(c), name === "complete" ? 3 : 4)], { class: `mark ${name}` }));
  const deadline = columns.filter((c) => c.deadline && shows(y, c.deadline))
    .flatMap((c) => [c.at, c.at + c.count].map((at) => [x(at - 0.5), y(c.deadline)]));
  return picture(width, CHART.height,
    paint("faulty", columns.filter((c) => c.faulty).map((c) => band(c, top, bottom)), { class: "wash" }),
    paint("rule", columns.filter((c) => c.range).map((c) => band(c, y(c.range[1]), y(c.range[0]))), { class: "wash expected" }),
    verticalAxis(y, x(-0.5), width - 6, (tick) => amount(tick, run.unit)),
    roundAxis(columns, middle, width, columns[0].count > 1),
    chosen && segment(x(chosen.at), top, x(chosen.at), bottom, { stroke: colour("edge"), "stroke-width": 3, class: "unsaved" }),
    columns.filter((c) => c.changes).map((c) => segment(x(c.at - 0.5), top, x(c.at - 0.5), bottom, { stroke: colour("plan"), "stroke-width": 2, class: "change" })),
    paint("range", columns.filter((c) => c.latency && c.count > 1).map((c) => band(c, y(c.latency[2]), y(c.latency[0])))),
    svg("path", { d: line((c) => c.latency?.[1]), class: "line", stroke: colour("complete") }),
    svg("path", { d: line((c) => c.predicted?.[0]), class: "dashed" }),
    svg("path", { d: through(deadline), class: "deadline" }),
    marks("complete", "dot", (c) => y(c.latency[1]), (c) => c.latency && !c.partial && !c.late && !crowded),
    marks("late", "up", (c) => y(c.latency[2]), (c) => c.latency && c.late),
    marks("partial", "square", (c) => y(c.latency[1]), (c) => c.latency && c.partial),
    slowest && svg("path", { d: SHAPES.dot(middle(columns.findLast((c) => c.at <= slowest.at)), y(slowest.latency), 8), class: "slowest" }),
    marks("fault", "down", () => top - 15, (c) => c.faults),
    marks("plan", "diamond", () => top - 4, (c) => c.plans),
    marks("failed", "cross", () => bottom, (c) => c.failed),
    faultNames(columns.filter((c) => c.faults), middle, width));
}

// A fault's kind stands beside its mark, where there is room before the next.
function faultNames(struck, middle, width) {
  return struck.map((column, i) => {
    const kind = column.faults[0].split(" ")[0], next = struck[i + 1] ? middle(struck[i + 1]) - 6 : width;
    return middle(column) + 8 + 0.85 * textWidth(kind) < next && label(middle(column) + 8, CHART.top - 11, kind);
  });
}

function columnLines(run, column) {
  const [least, median, most] = (column.latency ?? []).map((value) => amount(value, run.unit));
  const many = column.count > 1;
  const tally = (name) => column[name] && (many ? `${column[name]} ${name}` : name);
  return [
    many ? `rounds ${column.first} to ${column.last}` : `round ${column.first}`,
    column.started && `${column.started} UTC`,
    median && (many ? `median ${median}, from ${least} to ${most}` : median),
    column.predicted && `predicted ${amount(column.predicted[0], run.unit)}`,
    column.range && `in a range of ${column.range.map((end) => amount(end, run.unit)).join(" to ")}`,
    ...["late", "partial", "failed", "retried"].map(tally),
    column.at <= run.slowest?.at && run.slowest.at < column.at + column.count && `round ${run.slowest.round} was the slowest`,
    ...(column.faults ?? []).map((fault) => `fault: ${fault}`),
    column.faulty && !column.faults && "an earlier fault lasts",
    ...(column.plans ?? []).map((plan) => `new plan: ${plan}`),
    ...(column.changes ?? []).map((change) => `change: ${change}`),
    ...(column.errors ?? []),
  ];
}

function historyTable({ columns, unit }) {
  const long = columns[0].count > 1;
  const times = (long ? ["least", "median", "most", "predicted"] : ["latency", "predicted"]).map((name) => `${name}_${unit}`);
  const ends = columns.some((c) => c.range) ? ["predicted_least_s", "predicted_most_s"] : [];
  const judged = columns.some((c) => c.deadline || c.late) ? ["deadline_s", "late"] : [];
  return [
    [...(long ? ["first_round", "last_round"] : ["round"]), "started_utc", ...times, "partial", "failed", "retried", "faults", ...ends, ...judged],
    ...columns.map(({ latency: [least, median, most] = [], ...c }) => [
      ...(long ? [c.first, c.last ?? c.first, c.started, least, median, most] : [c.first, c.started, median]),
      c.predicted?.[0], c.partial ?? 0, c.failed ?? 0, c.retried ?? 0, c.faults?.join("; "), ...(c.range ?? ends.map(() => undefined)),
      ...(judged.length ? [c.deadline, c.late ?? 0] : []),
    ]),
  ];
}
