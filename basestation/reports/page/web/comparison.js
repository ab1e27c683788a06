// Several runs in one table, and their distributions in one chart.

const RUN_COLOURS = 8;

function comparisonCard({ header, rows }, curves) {
  // On a narrow screen each row becomes a block, in which a cell names itself.
  const cell = ([text, ratio], i) => html("td", { "data-name": header[i] }, text, ratio && html("small", {}, ratio));
  return card("comparison",
    heading("Comparison"),
    html("table", {},
      html("thead", {}, html("tr", {}, header.map((name) => html("th", {}, name)))),
      html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map(cell))))),
    html("p", { class: "notes" }, "Each ratio is to the first run. A p95 needs 20 rounds with a result, and a p99 needs 100."),
    curves);
}

// A failed round is never done, so a curve with failures stays below 100%.
function overlay(runs, unit) {
  const shown = runs.filter((run) => run.unit === unit && run.rounds), answered = shown.find((run) => run.distribution);
  if (shown.length < 2 || !answered) return null;
  const ink = (run) => `run${runs.indexOf(run) % RUN_COLOURS}`;
  const stroke = (run) => ["line", "dashes", "dots"][Math.floor(runs.indexOf(run) / RUN_COLOURS)];
  const { edges, logarithmic } = answered.distribution, last = answered.doneBy.length - 1;
  const deadlines = [...new Set(shown.flatMap(deadlinesOf))], end = 1.03 * reachOf(edges.at(-1), deadlines);
  const y = scale(0, 1, CHART.bottom, 8), time = (value) => (value === null ? "never" : amount(value, unit));
  const draw = (width) => {
    const x = scale(logarithmic ? edges[0] / 1.2 : 0, end, 56, width - 14, logarithmic);
    const curves = shown.map((run) => {
      const done = run.doneBy.filter((value) => value !== null);
      const steps = done.flatMap((value, i) => [Math.max(0, i - 1), i].map((n) => [x(value), y(n / last)]));
      const level = [x.to, steps.at(-1)?.[1] ?? y(0)];
      return svg("path", { d: through([[x.from, y(0)], ...steps, level]), class: "steps", stroke: colour(ink(run)), ...LINES[stroke(run)] });
    });
    const spots = Array.from({ length: 20 }, (_, i) => 100 - 5 * i).map((share) => ({
      area: [56, y(share / 100) - 4, width - 70, 8],
      lines: () => [`${share}% of rounds`, ...shown.map((run) => `${run.name}: ${time(run.doneBy[(share * last) / 100])}`)],
    }));
    const chart = picture(width, CHART.height,
      verticalAxis(y, 56, width - 14, (tick) => `${Math.round(100 * tick)}%`),
      timeAxis(x, unit, 8, CHART.bottom, CHART.height - 6, width),
      deadlines.map((deadline) => rule(x, deadline, 8, CHART.bottom, "deadline")), curves);
    const name = (run) => (run.failed ? `${run.name} (${figures(run.failed)} of ${count(run.rounds, "round")} failed)` : run.name);
    const legend = [...shown.map((run) => [stroke(run), ink(run), name(run)]), deadlineEntry(deadlines, x)];
    return { pictures: [chart], spots, legend };
  };
  const table = () => [
    ["run", "share", `latency_${unit}`],
    ...shown.flatMap((run) => run.doneBy.map((value, i) => [run.name, i / last, value])),
  ];
  return figure({ title: "Share of rounds done by then", subject: () => count(shown.length, "run"), draw, table }).element;
}
