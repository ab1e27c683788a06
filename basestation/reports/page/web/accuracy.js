// Each round's measured latency against its prediction. On the diagonal they agree.

function accuracyCard(run, choice) {
  const title = "Predicted against measured";
  if (!run.accuracy) return emptyCard("accuracy", title, "No measured round has a prediction in seconds.");
  const { points, of } = run.accuracy, error = (point) => point.measured / point.predicted - 1;
  const values = points.flatMap((point) => [point.predicted, point.measured]).filter(Boolean);
  const least = Math.min(...values), most = Math.max(...values), wide = most > 20 * least;
  const margin = Math.max(0.06 * (most - least), 0.01 * most);
  const ends = wide ? [least / 1.3, most * 1.3] : [Math.max(0, least - margin), most + margin];
  const draw = (width) => {
    const x = scale(...ends, 66, width - 14, wide), y = scale(...ends, CHART.bottom, CHART.top, wide);
    const place = (point) => [x(point.predicted), y(Math.max(ends[0], point.measured))];
    const marks = (disturbed, shape) => points.filter((point) => point.disturbed === disturbed)
      .map((point) => SHAPES[shape](...place(point), points.length > 100 ? 2 : 3.5));
    const chart = picture(width, CHART.height + 14,
      verticalAxis(y, 66, width - 14, (tick) => amount(tick, "s", 6)),
      timeAxis(x, "s", CHART.top, CHART.bottom, CHART.height - 8, width),
      label(0, 11, "measured"), label((x(ends[0]) + x(ends[1])) / 2, CHART.height + 9, "predicted", "middle"),
      svg("path", { d: through(ends.map((end) => [x(end), y(end)])), class: "dashed" }),
      paint("complete", marks(false, "dot")), paint("fault", marks(true, "down")));
    const spots = points.map((point) => ({
      area: [...place(point).map((at) => at - 5), 10, 10],
      lines: () => [
        `round ${point.round}`, `measured ${amount(point.measured, "s")}`,
        `predicted ${amount(point.predicted, "s")}`, `error ${signed(error(point))}`,
        choice.offer(choice.within(point.at, point.at)),
      ],
      pick: () => choice.open(choice.within(point.at, point.at)),
    }));
    const legend = [
      ["dot", "complete", "round"],
      points.some((point) => point.disturbed) && ["down", "fault", "partial, retried or with a fault"],
      ["dashes", "soft", "as predicted"],
      points.length < of && ["", "", `${figures(points.length)} of ${count(of, "round")}, with those farthest off`],
    ];
    return { pictures: [chart], spots, legend };
  };
  const table = () => [
    ["round", "predicted_s", "measured_s", "error", "disturbed"],
    ...points.map((point) => [point.round, point.predicted, point.measured, error(point), point.disturbed]),
  ];
  return card("accuracy", figure({ title, subject: () => run.name, draw, table }).element);
}
