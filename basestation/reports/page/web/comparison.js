// Several runs in one table, and their distributions in one chart.

const RUN_COLOURS = 8;

function comparisonCard(runs, { header, rows }) {
  // On a narrow screen each row becomes a block, in which a cell names itself.
  const cell = ([text, ratio], i) => html("td", { "data-name": header[i] }, text, ratio && html("small", {}, ratio));
  return card("comparison",
    heading("Comparison"),
    html("table", {},
      html("thead", {}, html("tr", {}, header.map((name) => html("th", {}, name)))),
      html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map(cell))))),
    html("p", { class: "notes" }, "Each ratio is to the first run. A p95 needs 20 rounds with a result, and a p99 needs 100."),
    ["s", "steps"].map((unit) => overlay(runs, unit)));
}

function overlay(runs, unit) {
  const shown = runs.filter((run) => run.unit === unit && run.distribution);
  if (shown.length < 2) return null;
  const ink = (run) => `run${runs.indexOf(run) % RUN_COLOURS}`;
  const stroke = (run) => ["line", "dashes", "dots"][Math.floor(runs.indexOf(run) / RUN_COLOURS)];
  const { edges, logarithmic, quantiles } = shown[0].distribution, last = quantiles.length - 1;
  const y = scale(0, 1, CHART.bottom, 8), at = (i) => shown.map((run) => run.distribution.quantiles[i]);
  const draw = (width) => {
    const x = scale(logarithmic ? edges[0] / 1.2 : 0, 1.03 * edges.at(-1), 56, width - 14, logarithmic);
    const curves = shown.map((run) => {
      const steps = run.distribution.quantiles.flatMap((value, i) => [Math.max(0, i - 1), i].map((n) => [x(value), y(n / last)]));
      return svg("path", { d: through(steps), class: "steps", stroke: colour(ink(run)), ...LINES[stroke(run)] });
    });
    const spots = Array.from({ length: 20 }, (_, i) => 100 - 5 * i).map((share) => ({
      area: [56, y(share / 100) - 4, width - 70, 8],
      lines: () => [`${share}% of rounds`, ...at((share * last) / 100).map((value, i) => `${shown[i].name}: ${amount(value, unit)}`)],
    }));
    const chart = picture(width, CHART.height,
      verticalAxis(y, 56, width - 14, (tick) => `${Math.round(100 * tick)}%`),
      timeAxis(x, unit, 8, CHART.bottom, CHART.height - 6, width), curves);
    return { pictures: [chart], spots, legend: shown.map((run) => [stroke(run), ink(run), run.name]) };
  };
  const table = () => [
    ["run", "share", `latency_${unit}`],
    ...shown.flatMap((run) => run.distribution.quantiles.map((value, i) => [run.name, i / last, value])),
  ];
  return figure({ title: "Share of rounds done by then", subject: () => count(shown.length, "run"), draw, table }).element;
}
