// A round's two pictures: the head, with the time axis and the faults, and the body, with the rows.

const AXIS = 20, LANE = 24;
const BAR_KINDS = ["untraced", "retries", "overhead", "sending", "computing"];

// A text beside a point of the axis, on the side that has room for it.
function remark(x, at, y, text, kind) {
  const room = 0.85 * textWidth(text) + 8;
  if (at + room <= x.to) return label(at + 8, y, text, "start", kind);
  if (at - room >= 0) return label(at - 8, y, text, "end", kind);
  return label(0, y, text.slice(0, x.to / 6.6), "start", kind);
}

function timelineHead(trace, x, width) {
  const { predicted } = trace, top = AXIS + (predicted ? 16 : 0), height = top + LANE * trace.faults.length;
  const lanes = trace.faults.map(({ name, start, end }, i) => {
    const y = top + LANE * i, [from, to] = [x(start ?? 0), end === null ? x.to : x(end)].map((at) => clamp(at, x.from, x.to));
    const timed = start !== null && shows(x, start);
    return [
      start !== null && paint("fault", [box(from, y + 15, to - from, 4)], { class: "lasting" }),
      timed && paint("fault", [SHAPES.down(from, y + 8, 4)], { class: "struck" }),
      remark(x, from, y + 11, start === null ? `${name} (time not logged)` : name, "halo strong"),
    ];
  });
  return filled(picture(width, height,
    timeAxis(x, trace.unit, AXIS - 4, AXIS, 11, width),
    predicted && rule(x, predicted, AXIS - 2, top, "dashed predicted"),
    predicted && shows(x, predicted) && remark(x, x(predicted), AXIS + 10, `predicted ${amount(predicted, trace.unit)}`, "halo"),
    lanes), { class: "head" }, []);
}

function timelineBody(trace, deadline, rows, bars, x, width) {
  const bottom = Math.ceil(rows.at(-1).top + rows.at(-1).height) + 2, rowOf = new Map(rows.map((row) => [row.node, row]));
  const shapes = Object.fromEntries(["waiting", "held up", ...BAR_KINDS].map((kind) => [kind, []]));
  for (const { node, top, height } of rows) {
    const bar = (kind, start, end) => {
      const from = Math.max(x.from, x(start)), to = Math.min(x.to, x(end)), middle = top + height / 2;
      if (to < from) return;
      if (kind === "held up") return shapes[kind].push(`M${from} ${middle}H${to}`);
      const tall = kind === "waiting" ? Math.min(1.5, height / 3) : height > 4 ? 0.6 * height : height;
      // A hairline parts actions that follow one another, and the shortest still show.
      const long = to - from > 6 && height > 4 && kind !== "waiting" ? to - from - 1 : Math.max(to - from, 1);
      shapes[kind].push(box(from, middle - tall / 2, long, tall));
    };
    if (trace.bars[node]) bar("waiting", trace.start * trace.part, trace.finish[node] * trace.part);
    for (const each of bars.get(node)) bar(...each);
  }
  const place = (part) => clamp(x(part * trace.part), x.from, x.to);
  const inView = ([, , start, end]) => x(end * trace.part) >= x.from && x(start * trace.part) <= x.to;
  const route = through(trace.path.filter(inView).flatMap(([, node, ...ends]) =>
    ends.map((part) => [place(part), rowOf.get(node).top + rowOf.get(node).height / 2])));
  const frames = trace.blamed.filter(inView).map(([, node, start, end]) =>
    box(place(start) - 1, rowOf.get(node).top, place(end) - place(start) + 2, rowOf.get(node).height));
  return picture(width, bottom,
    timeTicks(x, trace.unit).map((tick) => rule(x, tick, 0, bottom, "grid")),
    paint("waiting", shapes.waiting, { class: "waiting" }),
    BAR_KINDS.map((kind) => paint(kind, shapes[kind], { class: kind })),
    svg("path", { d: route, class: "route", "stroke-width": 2 }),
    svg("path", { d: shapes["held up"].join(""), class: "held" }),
    trace.faults.map(({ start }) => start !== null && rule(x, start, 0, bottom, "strike")),
    trace.predicted && rule(x, trace.predicted, 0, bottom, "dashed predicted"),
    deadline && rule(x, deadline - trace.intoSlot, 0, bottom, "deadline"),
    frames.length && svg("path", { d: frames.join(""), class: "bottleneck" }),
    rows.filter((row) => row.named).map((row) => rowName(trace, row, x.from)),
    thinRowsName(rows, x.from));
}

function rowName(trace, { node, top, height, critical }, left) {
  const { tree } = trace, y = top + height / 2;
  if (node === NO_NODE) return label(left - 6, y + 4, ownerless(trace)[0], "end");
  const role = roleOf(tree, node);
  return [
    label(left - 20, y + 4, brief(tree.ids[node]), "end", critical ? "name strong" : "name"),
    paint(role, [SHAPES[ROLE_SHAPES[role]](left - 11, y, 3.5)]),
  ];
}

function thinRowsName(rows, left) {
  const thin = rows.filter((row) => !row.critical && row.height < 4);
  if (!thin.length || thin.at(-1).top - thin[0].top < 100) return null;
  const y = (thin[0].top + thin.at(-1).top) / 2;
  const name = label(left - 10, y, count(thin.length, "other node"), "middle");
  return filled(name, { transform: `rotate(-90 ${left - 10} ${y})` }, []);
}
