// The routing tree: coloured and shaped by role, with as many names as there is room for.

const ROLES = ["relay", "reduce", "hold", "root"];
const ROLE_SYMBOLS = { relay: "●", reduce: "◆", hold: "▲", root: "■" };
const GLYPHS = {
  relay: (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0z`,
  reduce: (x, y, r) => `M${x} ${y - 1.3 * r}l${1.3 * r} ${1.3 * r}l${-1.3 * r} ${1.3 * r}l${-1.3 * r} ${-1.3 * r}z`,
  hold: (x, y, r) => `M${x} ${y - 1.35 * r}l${1.25 * r} ${2.2 * r}h${-2.5 * r}z`,
  root: (x, y, r) => box(x - Math.max(r, 4), y - Math.max(r, 4), 2 * Math.max(r, 4), 2 * Math.max(r, 4)),
};

function treeCard(run, choice) {
  const card = html("section", { class: "card tree" });
  const current = () => choice.trace?.tree ?? run.plan;
  if (!current()) {
    return filled(card, {}, [heading("Routing tree"), html("p", { class: "soft" }, "The run has no plan.csv to draw.")]);
  }
  const view = { zoom: 1, x: 0, y: 0, found: -1 }, footer = html("div", {});
  let size, points;
  const holder = canvas((width) => {
    size = [width, current().ids.length > 60 ? clamp(width, 380, 560) : 440];
    const layout = layOut(current(), ...size);
    const move = ([x, y]) => [x * view.zoom + view.x, y * view.zoom + view.y];
    points = layout.points.map(move);
    const moved = { points, link: (node) => layout.link(node).map(move), gap: layout.gap * view.zoom };
    footer.replaceChildren(treeLegend(current(), choice.trace));
    return treePicture(current(), choice.trace?.route ?? [], moved, size, view.found);
  });
  const zoom = (factor, [x, y] = size.map((side) => side / 2)) => {
    const by = clamp(view.zoom * factor, 1, 200) / view.zoom;
    Object.assign(view, { zoom: view.zoom * by, x: x - (x - view.x) * by, y: y - (y - view.y) * by });
    if (view.zoom < 1.001) view.x = view.y = 0;
    holder.redraw();
  };
  const find = (event) => {
    view.found = current().ids.indexOf(event.target.value);
    if (view.found >= 0 && view.zoom > 1) {
      view.x += size[0] / 2 - points[view.found][0];
      view.y += size[1] / 2 - points[view.found][1];
    }
    holder.redraw();
  };
  steer(holder, view, zoom);
  tooltips(holder, (x, y) => nodeLines(current(), points, x, y));
  choice.listen(() => {
    view.found = -1;
    holder.redraw();
  });
  return filled(card, {}, [
    heading("Routing tree",
      current().ids.length > 60 && html("input", { placeholder: "find a node", "aria-label": "Find a node", size: 10, oninput: find }),
      button("+", "Zoom in", () => zoom(2)), button("−", "Zoom out", () => zoom(0.5))),
    holder, footer,
  ]);
}

// The plain wheel is left to scroll the page.
function steer(holder, view, zoom) {
  holder.ondblclick = (event) => zoom(2, pointer(event, holder));
  holder.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), pointer(event, holder));
  };
  holder.onpointerdown = (event) => holder.setPointerCapture(event.pointerId);
  holder.onpointermove = (event) => {
    if (!event.buttons || view.zoom === 1) return;
    view.x += event.movementX;
    view.y += event.movementY;
    holder.redraw();
  };
}

const roleOf = (tree, node) => (node ? ROLES[tree.roles[node]] : "root");
const tally = (tree, role) => tree.ids.filter((_, node) => roleOf(tree, node) === role).length;

function treePicture(tree, route, { points, link, gap }, [width, height], found) {
  const nodes = points.map((_, node) => node), r = clamp(0.28 * gap, 1.2, 6.5);
  const links = (list) => list.filter(Boolean).map((node) => through(link(node))).join("");
  const glyphs = (role) => nodes.filter((node) => roleOf(tree, node) === role)
    .map((node) => GLYPHS[role](...points[node], r)).join("");
  const hub = tree.parent.filter((above) => above === 0).length > 100;
  // Names of a crowded tree would hide it: there, only the path has them until one zooms in.
  const wanted = [...(found < 0 ? [] : [found]), 0, ...route, ...(gap >= (nodes.length <= 80 ? 12 : 24) ? nodes : [])];
  return svg("svg", { width, height, role: "img", "aria-label": "Routing tree" },
    svg("path", { d: links(route), class: "marker", "stroke-width": 4 + 1.4 * r }),
    svg("path", { d: links(nodes), class: "edges", "stroke-width": hub ? 0.25 : clamp(r / 4, 0.6, 1.3) }),
    svg("path", { d: links(route), class: "thread" }),
    // The rarest role is drawn last, so that a crowd cannot hide it.
    ROLES.toSorted((a, b) => tally(tree, b) - tally(tree, a)).map((role) =>
      svg("path", { d: glyphs(role), fill: colour(role), class: `nodes ${role}` })),
    found >= 0 && svg("circle", { cx: points[found][0], cy: points[found][1], r: r + 7, class: "thread found" }),
    names(tree, [...new Set(wanted)], new Set([found, ...route]), points, r, width, height));
}

// Each name takes the first free place beside its node, or is left out.
function names(tree, wanted, strong, points, r, width, height) {
  const inside = ([x, y]) => x >= 0 && x <= width && y >= 0 && y <= height;
  const visible = wanted.filter((node) => inside(points[node]));
  const taken = visible.map((node) => [points[node][0] - r, points[node][1] - r, 2 * r, 2 * r]);
  const parents = new Set(tree.parent);
  const isFree = ([x, y, w, h]) => inside([x, y]) && inside([x + w, y + h]) &&
    !taken.some(([a, b, c, d]) => x < a + c && a < x + w && y < b + d && b < y + h);
  return visible.slice(0, 1200).map((node) => {
    const [x, y] = points[node], text = brief(tree.ids[node]), w = textWidth(text), off = Math.max(r, 3) + 3;
    const right = [x + off + 1, y - 5], left = [x - off - w - 1, y - 5];
    const above = [x - w / 2, y - off - 11], below = [x - w / 2, y + off];
    const under = !parents.has(node) && node && y - points[tree.parent[node]][1] > 30 && w < 30;
    const level = points.length > 1 && Math.abs(y - points[node ? tree.parent[node] : 1][1]) < 8;
    const beside = node ? [right, above, left, below] : [above, right, left, below];
    const places = under ? [below, right, left, above] : level ? [above, below] : beside;
    const place = places.map((each) => [...each, w, 11]).find(isFree);
    if (!place) return null;
    taken.push(place);
    return label(place[0] + w / 2, place[1] + 9, text, "middle", strong.has(node) ? "halo strong" : "halo");
  });
}

function nodeLines(tree, points, x, y) {
  const distances = points.map(([a, b]) => Math.hypot(a - x, b - y));
  const node = distances.indexOf(Math.min(...distances));
  return distances[node] < 14 && [
    `node ${tree.ids[node]}: ${roleOf(tree, node)}`,
    node && `parent ${tree.ids[tree.parent[node]]}`,
    `children: ${tree.parent.filter((above) => above === node).length}`,
  ];
}

function treeLegend(tree, trace) {
  return legend([
    ["■", "root", "root"],
    ...ROLES.slice(0, 3).map((role) => [ROLE_SYMBOLS[role], role, `${role} ${tally(tree, role).toLocaleString("en")}`]),
    trace ? ["▬", "critical", `critical path of round ${brief(trace.round, 24)}`] : ["", "soft", "as first planned"],
    tree.omitted && ["", "soft", `${count(tree.omitted, "deeper node")} not drawn`],
  ]);
}
