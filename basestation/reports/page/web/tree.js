// The routing tree's panel: zooming, finding a node, and each node in words.

function treeCard(run, choice) {
  const current = () => choice.trace?.tree ?? run.plan;
  if (!current()) return emptyCard("tree", "Routing tree", "The run has no plan.csv to draw.");
  const layout = setting(`${run.key}.layout`, ["map", "tree"]);
  // The zoom, and how far the tree is moved, in shares of the picture's sides.
  const view = viewSetting(() => `${run.key}.${layout.value}`, [1, 0, 0], () => chart.render());
  const missed = html("p", { class: "missed", role: "status" }), hint = html("p", { class: "notes" });
  let size, points, foundId;
  const seen = () => {
    const [given, ...moves] = view.value, zoom = clamp(given, 1, 200);
    return [zoom, ...moves.map((by, axis) => (zoom < 1.001 ? 0 : size[axis] * clamp(by, 0.5 - zoom, 0.5)))];
  };
  const draw = (width, printing) => {
    const tree = current();
    size = [width, tree.ids.length > 60 ? clamp(width, 380, 560) : 440];
    const [zoom, x, y] = printing ? [1, 0, 0] : seen();
    const laid = layOut(tree, ...size, tree.positions && layout.value === "map");
    const move = ([a, b]) => [a * zoom + x, b * zoom + y];
    points = laid.points.map(move);
    chart.holder.classList.toggle("zoomed", zoom > 1);
    const moved = { points, link: (node) => laid.link(node).map(move), gap: laid.gap * zoom };
    return {
      pictures: [treePicture(tree, choice.trace, moved, size, chart.cursor.at)],
      spots: points.map(([a, b], node) => ({ area: [a - 8, b - 8, 16, 16], lines: () => nodeLines(tree, choice.trace, node) })),
      legend: treeLegend(tree, choice.trace),
    };
  };
  const pan = (across, down) => {
    const [zoom, x, y] = seen();
    view.set(zoom, (x + across) / size[0], (y + down) / size[1]);
  };
  // What is `from` on the screen ends up at `to`. By default the chosen node ends up in the middle.
  const zoom = (factor, at) => {
    const middle = size.map((side) => side / 2), from = at ?? points[chart.cursor.at] ?? middle, to = at ?? middle;
    const [before, ...moves] = seen(), after = clamp(before * factor, 1, 200);
    view.set(after, ...moves.map((by, axis) => (to[axis] - ((from[axis] - by) * after) / before) / size[axis]));
  };
  const onmove = (node) => {
    foundId = current().ids[node];
    missed.textContent = "";
    const hidden = points[node]?.some((at, axis) => at < 12 || at > size[axis] - 12);
    hidden ? zoom(1) : chart.render();
  };
  // Typing must not scroll the box away, so a timeline that is not beside the tree waits for Enter.
  const find = (id, entered) => {
    const { ids } = current();
    chart.cursor.move(ids.indexOf(ids.includes(id) ? id : id.trim()));
    if (id && chart.cursor.at < 0) missed.textContent = noSuchNode(current(), choice.trace, id.trim());
    const beside = panelOf(run, "timeline").offsetTop === panelOf(run, "tree").offsetTop;
    hint.textContent = choice.trace && chart.cursor.at >= 0 && !beside ? "Enter shows its row in the timeline." : "";
    choice.seek(foundId, entered || beside);
  };
  const chart = figure({
    title: "Routing tree",
    subject: () => (choice.trace ? `${run.name}, round ${choice.trace.round}` : run.name),
    controls: [
      searchBox("Find a node", find), current().positions && menu("Layout", layout, layout.options),
      button("+", "Zoom in on the tree", () => zoom(2)), button("−", "Zoom out of the tree", () => zoom(0.5)),
    ],
    above: [missed, hint],
    draw, onmove,
    table: () => treeTable(current(), choice.trace),
    keys: { "+": () => zoom(2), "=": () => zoom(2), "-": () => zoom(0.5), 0: () => zoom(0) },
    step: (node, key) => relative(current(), node, key),
  });
  steer(chart.holder, pan, zoom);
  layout.listen(chart.render);
  choice.listen(() => {
    chart.cursor.at = current().ids.indexOf(foundId);
    missed.textContent = foundId !== undefined && chart.cursor.at < 0 ? noSuchNode(current(), choice.trace, foundId) : "";
    chart.redraw();
  });
  return card("tree", chart.element);
}

// The plain wheel is left to scroll the page.
function steer(holder, pan, zoom) {
  let last;
  filled(holder, {
    ondblclick: (event) => zoom(2, pointer(event, holder)),
    onwheel(event) {
      if (!event.ctrlKey) return;
      event.preventDefault();
      zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), pointer(event, holder));
    },
    onpointerdown(event) {
      last = event;
      holder.setPointerCapture(event.pointerId);
    },
    onpointermove(event) {
      if (!event.buttons || event.pointerId !== last?.pointerId || !holder.classList.contains("zoomed")) return;
      pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    },
  }, []);
}

// Up goes to the parent, and down to the first child.
function relative({ parent }, node, key) {
  const next = { ArrowUp: parent[node], ArrowDown: parent.indexOf(node) }[key];
  return next < 0 ? node : next;
}

function noSuchNode(tree, trace, id) {
  const alike = tree.ids.filter((each) => each.toLowerCase().includes(id.toLowerCase())).slice(0, 5);
  const where = tree.omitted ? "the drawn part of the tree" : trace ? `the tree of round ${trace.round}` : "the tree";
  return `There is no node “${id}” in ${where}.${id && alike.length ? ` Similar ids: ${alike.join(", ")}.` : ""}`;
}

function nodeLines(tree, trace, node) {
  const children = tree.parent.filter((above) => above === node).length, traffic = tree.traffic?.[node] ?? null;
  return [
    `node ${tree.ids[node]}`, `role ${roleText(tree, node)}`,
    node && `parent ${tree.ids[tree.parent[node]]}`,
    children === 1 ? "1 child" : `${figures(children)} children`,
    node && traffic !== null && `${count(traffic, tree.trafficUnit)} on its link`,
    tree.busy?.[node] && `link busy for ${amount(tree.busy[node], "s")}`,
    trace?.busiest?.node === tree.ids[node] && "the busiest link",
    trace?.bottleneck === node ? "the bottleneck" : trace?.route.includes(node) && "on the critical path",
    ...(trace?.faults ?? []).map((fault) => fault.node === node && `fault: ${fault.name}`),
  ];
}

function treeLegend(tree, trace) {
  const most = mostTraffic(tree);
  return [
    ["square", "root", "root"],
    ...ROLES.slice(0, 3).map((role) => [ROLE_SHAPES[role], role, `${role} ${figures(tally(tree, role))}`]),
    trace ? ["wide", "critical", `critical path of round ${brief(trace.round, 24)}`] : ["", "", "as first planned"],
    trace && trace.bottleneck !== null && ["ring", "bottleneck", `bottleneck: node ${brief(tree.ids[trace.bottleneck], 24)}`],
    trace?.faults.some(({ node }) => node !== null) && ["down", "fault", "fault"],
    most && ["wide", "edge", `link traffic: the widest carried ${count(most, tree.trafficUnit)}`],
    trace?.busiest && ["", "", `busiest link: from node ${brief(trace.busiest.node, 24)}`],
    trace?.extraTraffic && ["", "", `The bytes include ${trace.extraTraffic}.`],
    tree.omitted && ["", "", `${count(tree.omitted, "deeper node")} not drawn`],
  ];
}

function treeTable(tree, trace) {
  const route = new Set(trace?.route);
  const traced = (node) => (trace ? [node ? tree.traffic[node] : null, route.has(node), trace.bottleneck === node] : []);
  const busy = (node) => (tree.busy ? [tree.busy[node]] : []);
  return [
    ["node", "parent", "role", ...(trace ? [`link_${tree.trafficUnit}s`, "on_path", "bottleneck"] : []),
      ...(tree.busy ? ["link_busy_s"] : []), ...(tree.positions ? ["x", "y"] : [])],
    ...tree.ids.map((id, node) => [id, tree.ids[tree.parent[node]], roleText(tree, node), ...traced(node), ...busy(node), ...(tree.positions?.[node] ?? [])]),
  ];
}
