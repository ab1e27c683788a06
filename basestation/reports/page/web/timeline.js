// The timeline's panel: choosing a round, zooming, the diagnosis, and each bar in words.

const ROW_MODES = { fit: "all nodes", path: "critical path only", tall: "all nodes, named" };

function timelineCard(run, choice) {
  if (!choice.trace) return emptyCard("timeline", "Timeline", `No timeline: ${run.untraced}.`);
  const mode = setting(`${run.key}.rows`, Object.keys(ROW_MODES));
  const [header, footer] = [html("div", {}), html("p", { class: "notes" })];
  // The middle and the length of what is shown, in shares of the round. Each round has its own.
  const view = viewSetting(() => `${run.key}.span${choice.setting.value}`, [0.5, 1], () => {
    chart.cursor.at = -1;
    chart.render();
  });
  let x, spots, foundId;
  const whole = () => choice.trace.parts * choice.trace.part;
  const length = () => clamp(view.value[1], 1e-4, 1), middle = () => clamp(view.value[0], length() / 2, 1 - length() / 2);
  const found = () => (choice.trace.tree.ids.includes(foundId) ? choice.trace.tree.ids.indexOf(foundId) : undefined);
  const draw = (width, printing) => {
    const trace = choice.trace, bars = barsByNode(trace), { deadline } = run.columns.findLast(({ at }) => at <= trace.at);
    const [from, to] = printing ? [0, 1] : [middle() - length() / 2, middle() + length() / 2];
    const rows = timelineRows(trace, printing && mode.value === "tall" ? "fit" : mode.value, found());
    const names = rows.filter((row) => row.named).map(({ node }) => (node === NO_NODE ? 40 : textWidth(brief(trace.tree.ids[node]))));
    x = scale(from * whole(), to * whole(), Math.max(24, ...names) + 24, width - 8);
    spots = timelineSpots(trace, rows, bars, x);
    const pictures = [timelineHead(trace, x, width), timelineBody(trace, deadline, rows, bars, x, width)];
    const due = deadline && deadlineEntry([deadline], x, trace.intoSlot);
    return { pictures, spots, legend: [...timelineLegend(trace), due], caption: trace.diagnosis };
  };
  const zoom = (factor) => view.set(spots[chart.cursor.at]?.time / whole() || middle(), length() / factor);
  const pan = (by) => view.set(middle() + by * length(), length());
  const actions = [
    ["+", "+", "Zoom in on the timeline", () => zoom(2)], ["-", "−", "Zoom out of the timeline", () => zoom(0.5)],
    ["<", "‹", "Earlier", () => pan(-0.5)], [">", "›", "Later", () => pan(0.5)],
    ["0", "all", "Show the whole round", () => view.set(0.5, 1)],
  ];
  const chart = figure({
    title: "Timeline",
    subject: () => `${run.name}, round ${choice.trace.round}`,
    controls: [
      menu("Round", choice.setting, run.traces.map(roundText)), menu("Rows", mode, Object.values(ROW_MODES)),
      html("span", { class: "group" }, actions.map(([, ...rest]) => button(...rest))),
    ],
    above: header,
    draw,
    table: () => timelineTable(choice.trace),
    keys: { ...Object.fromEntries(actions.map(([key, , , action]) => [key, action])), "=": () => zoom(2) },
  });
  const show = () => {
    const fewer = run.traces.length < run.traced &&
      `The page holds ${run.traces.length} of ${count(run.traced, "traced round")}; --round adds another.`;
    header.replaceChildren(...verdict(choice.trace));
    footer.textContent = [...choice.trace.notes, fewer].filter(Boolean).join(" ");
    chart.holder.classList.toggle("scroll", mode.value === "tall");
    chart.redraw();
    pointAtFound();
  };
  const pointAtFound = () => {
    chart.cursor.move(found() === undefined || !spots ? -1 : spots.findIndex((spot) => spot.node === found()));
    const row = spots?.[chart.cursor.at];
    if (row) chart.holder.scrollTop = row.area[1] - chart.holder.clientHeight / 2;
  };
  choice.listen(show);
  mode.listen(show);
  choice.onseek((id, reveal) => {
    foundId = id;
    chart.render();
    pointAtFound();
    if (reveal) chart.cursor.reveal();
  });
  show();
  dragToZoom(chart.holder, (...ends) => {
    const [from, to] = ends.map((at) => clamp(x.invert(at) / whole(), 0, 1));
    view.set((from + to) / 2, to - from);
  });
  return card("timeline", chart.element, footer);
}

function roundText({ round, latency, status, late, why, faults }) {
  const kinds = new Set(faults.map(({ name }) => name.split(" ")[0]));
  const remarks = [why !== "fault" && why, late && "late", status !== "complete" && status, ...kinds].filter(Boolean);
  const texts = [...remarks.keys()].map((i) => `round ${brief(round, 24)}: ${latency} (${remarks.slice(i).join(", ")})`);
  // A menu cuts off what does not fit, so a narrow screen does without the first remarks.
  return texts.find((text) => 0.87 * textWidth(text) < innerWidth - 70) ?? `round ${brief(round, 24)}: ${latency}`;
}

function dragToZoom(holder, zoom) {
  holder.addEventListener("pointerdown", (down) => {
    if (down.target === holder || down.button) return;
    const [start] = pointer(down, holder);
    const shade = svg("rect", { height: "100%", fill: colour("ink"), opacity: 0.12 });
    const ends = (event) => [start, pointer(event, holder)[0]].sort((a, b) => a - b);
    holder.lastChild.append(shade);
    holder.setPointerCapture(down.pointerId);
    holder.onpointermove = (event) =>
      filled(shade, { x: ends(event)[0], width: ends(event)[1] - ends(event)[0] }, []);
    holder.onpointerup = holder.onpointercancel = (event) => {
      holder.onpointermove = holder.onpointerup = holder.onpointercancel = null;
      shade.remove();
      if (event.type === "pointerup" && ends(event)[1] - ends(event)[0] > 5) zoom(...ends(event));
    };
  });
}

function verdict({ round, shares, diagnosis, latency, late, intoSlot, predicted, unit, busiest }) {
  const parts = shares.map(([kind, share]) => html("div", { style: `flex:${share};background:${colour(kind)}` }));
  const words = shares.filter(([, share]) => share).map(([kind, , text]) => `${kind} ${text}`).join(", ");
  return [
    html("p", { class: "diagnosis" }, diagnosis),
    html("div", { class: "shares" }, parts),
    html("p", { class: "notes" },
      `Round ${round} took ${latency}${predicted ? `, predicted ${amount(predicted, unit)}` : ""}. `,
      late && `It ${intoSlot >= 0.001 ? `began ${amount(intoSlot, "s")} into its slot, and ` : ""}missed the deadline. `,
      `Critical path: ${words || "empty"}. `, busiest && `${busiest.text}.`),
  ];
}

function timelineLegend(trace) {
  const kinds = new Set(["computing", "sending", ...trace.delays.map(([kind]) => kind)]);
  return [
    ...[...kinds].map((kind) => ["square", kind, kind]),
    ["thin", "waiting", "waiting"], ["line", "ink", "critical path"],
    trace.blamed.length && ["frame", "bottleneck", "bottleneck"],
    trace.predicted && ["dashes", "ink", "predicted"],
    trace.faults.length && ["down", "fault", "fault, and how long it lasted"],
    trace.held.length && ["dots", "held", "packet held up until a resend"],
  ];
}

// Each row is a spot, with its bars in view on top of it.
function timelineSpots(trace, rows, bars, x) {
  const text = (value) => amount(value, trace.unit);
  return rows.flatMap(({ node, top, height }, row) => {
    const name = () => (node === NO_NODE ? "not at any one node" : `node ${trace.tree.ids[node]} (${roleText(trace.tree, node)})`);
    const total = (wanted) => bars.get(node).reduce((sum, [kind, start, end]) => sum + (kind === wanted) * (end - start), 0);
    const totals = () => BAR_KINDS.toReversed().map((kind) => total(kind) && `${kind} ${text(total(kind))}`);
    const ending = () => (trace.bars[node] ? `finished at ${text(trace.finish[node] * trace.part)}` : "its trace was lost");
    const own = bars.get(node).filter(([, start, end]) => x(end) >= x.from && x(start) <= x.to).map(([kind, start, end, units, job]) => {
      const from = Math.max(x.from, x(start));
      return {
        row, time: (start + end) / 2, area: [from, top, Math.max(2, Math.min(x.to, x(end)) - from), height],
        lines: () => [name(), `${kind}${units ? ` ${count(units, "unit")}` : ""}${job ? ` of ${job}` : ""} for ${text(end - start)}, from ${text(start)}`],
      };
    });
    return [{ row, node, area: [1, top, x.to, height], lines: () => [name(), ...totals(), node !== NO_NODE && ending()] }, ...own];
  });
}

function timelineTable(trace) {
  const short = (time) => time && Number(time.toPrecision(6)), route = new Set(trace.route);
  const bars = [...barsByNode(trace)].flatMap(([node, own]) => own.map(([kind, start, end, units, job]) =>
    [trace.tree.ids[node], kind, short(start), short(end), units, node === NO_NODE || route.has(node), null, job]));
  return [
    ["node", "kind", `start_${trace.unit}`, `end_${trace.unit}`, "units", "node_on_path", "fault", "job"],
    ...(trace.predicted ? [[null, "predicted", 0, short(trace.predicted), null, null, null, null]] : []),
    ...trace.faults.map(({ node, start, end, name }) => [trace.tree.ids[node], "fault", short(start), short(end), null, null, name, null]),
    ...bars,
  ];
}
