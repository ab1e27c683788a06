// One round: a row for each node, with the critical path's rows first.

const AXIS = 20;

function timelineCard(run, choice) {
  const card = html("section", { class: "card timeline" });
  if (!choice.trace) {
    return filled(card, {}, [heading("Timeline"), html("p", { class: "soft" }, `No timeline: ${run.untraced}.`)]);
  }
  const view = { rows: "fit", span: null }, [header, footer] = [html("div", {}), html("div", {})];
  let x, rows;
  const holder = canvas((width) => {
    const trace = choice.trace, [from, to] = view.span ?? [0, trace.parts];
    rows = timelineRows(trace, view.rows);
    const names = rows.filter((row) => row.named).map((row) => textWidth(brief(trace.tree.ids[row.node])));
    x = scale(from * trace.part, to * trace.part, Math.max(24, ...names) + 24, width - 8);
    reset.hidden = !view.span;
    return timelinePicture(trace, rows, x, width);
  }, "scroll");
  const change = (changes) => {
    Object.assign(view, changes);
    holder.redraw();
  };
  const reset = button("whole round", "Show the whole round", () => change({ span: null }));
  const rounds = html("select", { "aria-label": "Round", onchange: () => choice.set(run.traces[rounds.selectedIndex]) },
    run.traces.map((t) => html("option", {}, `round ${brief(t.round, 24)}: ${t.latency}${t.why && ` (${t.why})`}`)));
  const modes = html("select", { "aria-label": "Rows", onchange: () => change({ rows: modes.value }) },
    Object.entries({ fit: "all nodes", path: "critical path only", tall: "all nodes, named" })
      .map(([value, text]) => html("option", { value }, text)));
  const show = () => {
    rounds.selectedIndex = run.traces.indexOf(choice.trace);
    header.replaceChildren(...verdict(choice.trace));
    footer.replaceChildren(...timelineNotes(run, choice.trace));
    change({ span: null });
  };
  choice.listen(show);
  show();
  dragToZoom(holder, (a, b) => {
    const [from, to] = [a, b].map((at) => clamp(x.invert(at) / choice.trace.part, 0, choice.trace.parts));
    if (to - from > 10) change({ span: [from, to] });
  });
  tooltips(holder, (at, y) => barLines(choice.trace, rows, x.invert(at), y));
  return filled(card, {}, [heading("Timeline", reset, rounds, modes), header, holder, footer]);
}

function dragToZoom(holder, zoom) {
  holder.onpointerdown = (down) => {
    if (down.target === holder || down.button) return;
    const [start] = pointer(down, holder);
    const shade = svg("rect", { height: "100%", fill: colour("ink"), opacity: 0.12 });
    const ends = (event) => [start, pointer(event, holder)[0]].sort((a, b) => a - b);
    holder.firstChild.append(shade);
    holder.setPointerCapture(down.pointerId);
    holder.onpointermove = (event) =>
      filled(shade, { x: ends(event)[0], width: ends(event)[1] - ends(event)[0] }, []);
    holder.onpointerup = holder.onpointercancel = (event) => {
      holder.onpointermove = holder.onpointerup = holder.onpointercancel = null;
      shade.remove();
      if (event.type === "pointerup" && ends(event)[1] - ends(event)[0] > 5) zoom(...ends(event));
    };
  };
}

function verdict({ shares, bottleneck, tree }) {
  const parts = shares.map(([kind, share]) => html("div", { style: `flex:${share};background:${colour(kind)}` }));
  const words = shares.filter(([, share]) => share).map(([kind, , text]) => `${kind} ${text}`).join(", ");
  return [
    html("div", { class: "shares" }, parts),
    html("p", { class: "verdict" }, `Critical path: ${words || "empty"}. `, bottleneck &&
      ["Bottleneck: ", html("b", {}, `node ${brief(tree.ids[bottleneck[0]], 40)}`), `, ${bottleneck[1]}.`]),
  ];
}

function timelineNotes(run, trace) {
  const fewer = run.traces.length < run.traced &&
    `The page holds ${run.traces.length} of ${count(run.traced, "traced round")}; --round adds another.`;
  return [
    legend([
      ["■", "computing", "computing"], ["■", "sending", "sending"], ["■", "waiting", "waiting"],
      ["▬", "critical", "critical path"],
      ...[...new Set(trace.delays.map(([kind]) => kind))].map((kind) => ["■", kind, kind]),
      ["", "soft", "drag to zoom"],
    ]),
    html("p", { class: "notes" }, [...trace.notes, fewer].filter(Boolean).join(" ")),
  ];
}

// Depth first, and the path's child before its siblings, so that the path is one staircase.
function timelineRows(trace, mode) {
  const { children } = shapeOf(trace.tree), critical = new Set(trace.route), order = [];
  for (const stack = [0]; stack.length;) {
    order.push(stack.pop());
    const below = children[order.at(-1)].toReversed();
    stack.push(...below.filter((n) => mode !== "path" && !critical.has(n)), ...below.filter((n) => critical.has(n)));
  }
  const even = mode === "tall" ? 16 : Math.min(26, 400 / order.length);
  if (even >= 12) return stacked(order, critical, () => even);
  // In a crowd, the path and the nodes that finish next to last keep rows that can be read.
  const rest = order.slice(critical.size);
  const late = rest.toSorted((a, b) => trace.finish[b] - trace.finish[a]).slice(0, clamp(18 - critical.size, 0, 12));
  const ahead = new Set([...order.slice(0, critical.size), ...late]);
  const crowd = rest.filter((node) => !ahead.has(node));
  const tall = Math.min(17, (crowd.length ? Math.max(300, even * ahead.size) : 480) / ahead.size);
  const thin = Math.min(13, (500 - tall * ahead.size) / crowd.length);
  return stacked([...ahead, ...crowd], critical, (node) => (ahead.has(node) ? tall : thin));
}

function stacked(order, critical, heightOf) {
  let y = AXIS, namedAt = -Infinity;
  return order.map((node) => {
    const height = heightOf(node), top = y;
    const named = top + height / 2 - namedAt >= (height >= 11.5 ? 11 : 26) && (height >= 4 || critical.has(node));
    if (named) namedAt = top + height / 2;
    y += height;
    return { node, top, height, named, critical: critical.has(node) };
  });
}

// As [start, end, units], where the units of a send are negative.
function actionsOf(trace, node) {
  const numbers = trace.bars[node] ?? [], actions = [];
  for (let i = 0, end = 0; i < numbers.length; i += 3) {
    const start = end + numbers[i];
    end = start + numbers[i + 1];
    actions.push([start * trace.part, end * trace.part, numbers[i + 2]]);
  }
  return actions;
}

function timelinePicture(trace, rows, x, width) {
  const bottom = rows.at(-1).top + rows.at(-1).height, left = x.from;
  const shapes = { waiting: [], sending: [], computing: [], overhead: [], retries: [], untraced: [] };
  const delays = trace.bars.map(() => []);
  for (const delay of trace.delays) delays[delay[1]].push(delay);
  for (const { node, top, height } of rows) {
    const tall = height > 4 ? 0.62 * height : height;
    const bar = (kind, start, end) => {
      const from = Math.max(left, x(start)), to = Math.min(width - 8, x(end));
      if (to < from) return;
      // A hairline parts actions that follow one another, and the shortest still show.
      const long = to - from > 6 && height > 4 && kind !== "waiting" ? to - from - 1 : Math.max(to - from, 1);
      shapes[kind].push(box(from, top + (height - tall) / 2, long, tall));
    };
    if (trace.bars[node]) bar("waiting", 0, trace.finish[node] * trace.part);
    for (const [start, end, units] of actionsOf(trace, node)) bar(units < 0 ? "sending" : "computing", start, end);
    for (const [kind, , start, end] of delays[node]) bar(kind, start * trace.part, end * trace.part);
  }
  const middle = new Map(rows.map((row) => [row.node, row.top + row.height / 2]));
  const steps = trace.path.flatMap(([node, ...ends]) =>
    ends.map((part) => [clamp(x(part * trace.part), left - 20, width + 20), middle.get(node)]));
  const path = (attributes) =>
    svg("svg", { x: left - 2, width: width - left, viewBox: `${left - 2} 0 ${width - left} ${bottom}`, height: bottom },
      svg("path", { d: through(steps), ...attributes }));
  return svg("svg", { width, height: Math.ceil(bottom) + 2, role: "img", "aria-label": "Timeline of the round" },
    timeAxis(x, trace.unit, AXIS - 3, bottom, 11, width),
    svg("path", { d: shapes.waiting.join(""), fill: colour("waiting") }),
    path({ class: "marker", "stroke-width": clamp(rows[0].height, 5, 18), style: "stroke-linecap:butt" }),
    ["untraced", "retries", "overhead", "sending", "computing"]
      .map((kind) => svg("path", { d: shapes[kind].join(""), fill: colour(kind), class: kind })),
    path({ class: "thread" }),
    rows.filter((row) => row.named).map((row) => rowName(trace.tree, row, left)),
    thinRowsName(rows, left));
}

function rowName(tree, { node, top, height, critical }, left) {
  const role = roleOf(tree, node), y = top + height / 2;
  return [
    label(left - 20, y + 4, brief(tree.ids[node]), "end", critical ? "strong" : ""),
    svg("path", { d: GLYPHS[role](left - 11, y, 3.5), fill: colour(role) }),
  ];
}

function thinRowsName(rows, left) {
  const thin = rows.filter((row) => !row.critical && row.height < 4);
  if (!thin.length || thin.at(-1).top - thin[0].top < 100) return null;
  const y = (thin[0].top + thin.at(-1).top) / 2;
  const name = label(left - 10, y, count(thin.length, "other node"), "middle");
  return filled(name, { transform: `rotate(-90 ${left - 10} ${y})` }, []);
}

function barLines(trace, rows, time, y) {
  const row = rows.find(({ top, height }) => top <= y && y < top + height);
  if (!row) return null;
  const { node } = row, text = (value) => amount(value, trace.unit);
  const [start, end, units] = actionsOf(trace, node).find(([from, to]) => from <= time && time <= to) ?? [];
  const idle = time > trace.finish[node] * trace.part ? "finished" : "waiting";
  const delay = trace.delays.find(([, at, from, to]) => at === node && from <= time / trace.part && time / trace.part <= to);
  return [
    `node ${trace.tree.ids[node]}: ${roleOf(trace.tree, node)}`,
    delay && `${delay[0]} on the path: ${text((delay[3] - delay[2]) * trace.part)}`,
    units ? `${units < 0 ? "sending" : "computing"} ${count(Math.abs(units), "unit")} for ${text(end - start)}, from ${text(start)}`
      : trace.bars[node] ? idle : "its trace was lost",
  ];
}
