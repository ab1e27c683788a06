// The distribution of a run's latency, with its percentiles.

// The room that a percentile's name takes, to the right of its line.
const FLAG = 36;

function spreadCard(run) {
  const title = "Distribution of latency";
  if (!run.distribution) return emptyCard("spread", title, "No round has a result.");
  const { edges, counts, logarithmic } = run.distribution, { bottom, height } = CHART, top = 40;
  const percentiles = run.figures.slice(0, -1);
  const draw = (width) => {
    const x = scale(edges[0], edges.at(-1), 56, width - FLAG, logarithmic), y = scale(0, Math.max(...counts), bottom, top);
    // A single slow round among many must still show.
    const bars = counts.map((n, i) => {
      const tall = n && Math.max(2, bottom - y(n));
      return box(x(edges[i]), bottom - tall, x(edges[i + 1]) - x(edges[i]) - 1, tall);
    });
    const spots = counts.map((n, i) => ({
      area: [x(edges[i]), top, x(edges[i + 1]) - x(edges[i]), bottom - top],
      lines: () => [count(n, "round"), edges.slice(i, i + 2).map((edge) => amount(edge, run.unit, 5)).join(" to ")],
    }));
    const histogram = picture(width, height,
      verticalAxis(y, 56, width - FLAG, (tick) => Number.isInteger(tick) && figures(tick)),
      timeAxis(x, run.unit, bottom, bottom + 4, height - 6, width),
      label(0, top - 12, "rounds"),
      paint("range", bars),
      deadlinesOf(run).map((deadline) => rule(x, deadline, top, bottom, "deadline")),
      percentileFlags(percentiles, x));
    const legend = [
      ...percentiles.map(([name, , text]) => ["dashes", "ink", `${name} ${text}`]), deadlineEntry(deadlinesOf(run), x),
      run.failed && ["", "", `without ${count(run.failed, "failed round")}`],
    ];
    return { pictures: [histogram], spots, legend };
  };
  const table = () => [[`from_${run.unit}`, `to_${run.unit}`, "rounds"], ...counts.map((n, i) => [edges[i], edges[i + 1], n])];
  return card("spread", figure({ title, subject: () => run.name, draw, table }).element);
}

// Each line bends at its own height towards its name, which stands clear of all the lines.
function percentileFlags(percentiles, x) {
  const places = percentiles.map(([, value]) => x(value));
  return percentiles.map(([name], i) => {
    const clear = places.slice(i).reduce((last, at) => (at - last < FLAG ? at : last)), y = 7 + 12 * i;
    return [
      svg("path", { d: through([[places[i], CHART.bottom], [places[i], y], [clear + 6, y]]), class: "dashed percentile" }),
      label(clear + 8, y + 4, name, "start", "strong"),
    ];
  });
}
