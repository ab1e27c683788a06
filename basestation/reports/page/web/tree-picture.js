// The routing tree's picture: nodes by role, links by traffic, and as many names as there is room for.

const ROLES = ["relay", "reduce", "hold", "root"];
const ROLE_SHAPES = { relay: "dot", reduce: "diamond", hold: "up", root: "square" };
const LINK_WIDTHS = 8;
// How far the bottleneck's ring stands off its node.
const RING = 6;

const roleOf = (tree, node) => (node ? ROLES[tree.roles[node]] : "root");
const roleText = (tree, node) => (node && tree.jobRoles?.[node]) || roleOf(tree, node);
const tally = (tree, role) => tree.ids.filter((_, node) => roleOf(tree, node) === role).length;
const mostTraffic = (tree) => Math.max(0, ...(tree.traffic ?? []).slice(1));

function treePicture(tree, trace, { points, link, gap }, size, found) {
  const nodes = points.map((_, node) => node), r = clamp(0.28 * gap, 1.2, 6.5);
  const route = trace?.route ?? [], bottleneck = trace?.bottleneck ?? -1, busiest = tree.ids.indexOf(trace?.busiest?.node);
  const links = (list) => list.filter(Boolean).map((node) => through(link(node))).join("");
  const widths = linkWidths(tree, r);
  const byWidth = (list, draw) => [...Map.groupBy(list, widths)].map(([width, alike]) => draw(links(alike), width));
  const glyphs = (role) => nodes.filter((node) => roleOf(tree, node) === role)
    .map((node) => SHAPES[ROLE_SHAPES[role]](...points[node], r));
  const struck = (trace?.faults ?? []).filter(({ node }) => node !== null).map(({ node }) => points[node]);
  // Names of a crowded tree would hide it: there, only the path has them until one zooms in.
  const roomy = gap >= (nodes.length <= 80 ? 12 : 24);
  const wanted = new Set([found, bottleneck, 0, busiest, ...route, ...(roomy ? nodes : [])].filter((node) => node >= 0));
  return picture(...size,
    byWidth(nodes, (d, width) => svg("path", { d, class: "edges", "stroke-width": width })),
    byWidth(route, (d, width) => svg("path", { d, class: "marker", "stroke-width": width + 2.5 })),
    svg("path", { d: links(route), class: "route" }),
    // The rarest role is drawn last, so that a crowd cannot hide it.
    ROLES.toSorted((a, b) => tally(tree, b) - tally(tree, a))
      .map((role) => paint(role, glyphs(role), { class: `nodes ${role}`, "stroke-width": r > 3 ? 1 : 0 })),
    paint("fault", struck.map(([x, y]) => SHAPES.down(x - r - 5, y - r - 5, 4)), { class: "struck" }),
    bottleneck >= 0 && svg("path", { d: SHAPES.dot(...points[bottleneck], r + RING), class: "bottleneck" }),
    names(tree, [...wanted], new Set([found, ...route]), bottleneck, points, r, size));
}

// A link's width grows with its traffic, in a few steps so that a large tree is a few paths.
function linkWidths(tree, r) {
  const hub = tree.parent.filter((above) => above === 0).length > 100, most = mostTraffic(tree);
  const [thinnest, widest] = hub ? [0.25, 0.5] : [clamp(r / 6, 0.5, 1), clamp(r, 2.5, 6)];
  const level = (node) => (most ? Math.round((LINK_WIDTHS * tree.traffic[node]) / most) / LINK_WIDTHS : 0);
  return (node) => thinnest + (widest - thinnest) * level(node);
}

// Each name takes the first free place beside its node, off its links if it can, or is left out.
function names(tree, wanted, strong, ringed, points, r, [width, height]) {
  const inside = ([x, y]) => x >= 0 && x <= width && y >= 0 && y <= height;
  const visible = wanted.filter((node) => inside(points[node]));
  const around = ([x, y], radius) => [x - radius, y - radius, 2 * radius, 2 * radius];
  const taken = visible.map((node) => around(points[node], node === ringed ? r + RING : r));
  const { children } = shapeOf(tree);
  const isFree = ([x, y, w, h]) => inside([x, y]) && inside([x + w, y + h]) &&
    !taken.some(([a, b, c, d]) => x < a + c && a < x + w && y < b + d && b < y + h);
  return visible.slice(0, 1200).map((node) => {
    const [x, y] = points[node], text = brief(tree.ids[node]), w = textWidth(text);
    const off = Math.max(r, 3) + 3 + (node === ringed ? RING : 0);
    const right = [x + off + 1, y - 5], left = [x - off - w - 1, y - 5];
    const above = [x - w / 2, y - off - 11], below = [x - w / 2, y + off];
    const under = !children[node].length && node && y - points[tree.parent[node]][1] > 30 && w < 30;
    const level = points.length > 1 && Math.abs(y - points[node ? tree.parent[node] : 1][1]) < 8;
    const beside = node ? [right, above, left, below] : [above, right, left, below];
    const places = under ? [below, right, left, above] : level ? [above, below] : beside;
    const free = places.map((each) => [...each, w, 11]).filter(isFree);
    const neighbours = [...children[node].slice(0, 12), ...(node ? [tree.parent[node]] : [])];
    const place = free.find((each) => !neighbours.some((other) => crosses(points[node], points[other], each))) ?? free[0];
    if (!place) return null;
    taken.push(place);
    return label(place[0] + w / 2, place[1] + 9, text, "middle", strong.has(node) ? "halo strong" : "halo node");
  });
}

// Whether the start of the line from one point towards another comes near the area.
function crosses([x, y], [toX, toY], [left, top, width, height]) {
  const angle = Math.atan2(toY - y, toX - x);
  return [10, 16, 24, 34].some((far) =>
    Math.abs(x + far * Math.cos(angle) - left - width / 2) < width / 2 + 2 &&
    Math.abs(y + far * Math.sin(angle) - top - height / 2) < height / 2 + 2);
}
