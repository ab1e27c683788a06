// Where a tree's nodes go. Parents precede their children, and node 0 is the root.

function shapeOf({ parent }) {
  const children = parent.map(() => []), depth = parent.map(() => 0), leaves = parent.map(() => 0);
  parent.forEach((above, node) => {
    if (!node) return;
    children[above].push(node);
    depth[node] = depth[above] + 1;
  });
  for (let node = parent.length - 1; node >= 0; node--) {
    leaves[node] ||= 1;
    if (node) leaves[parent[node]] += leaves[node];
  }
  // Each leaf has a slot of its own, and a node is level with the middle of its leaves.
  const first = parent.map(() => 0);
  children.forEach((below, node) => below.reduce((at, child) => (first[child] = at) + leaves[child], first[node]));
  const slot = first.map((at, node) => at + leaves[node] / 2);
  return { parent, children, depth, slot, slots: leaves[0], deepest: Math.max(...depth) };
}

// Gives each node's point, the points of its link upward, and how far apart nodes typically are.
function layOut(tree, width, height, asMap) {
  const shape = shapeOf(tree);
  if (asMap) return mapped(shape, tree.positions, width, height);
  const name = Math.max(...tree.ids.map((id) => textWidth(brief(id))));
  if (shape.deepest > 24 && shape.deepest > 8 * shape.slots) return winding(shape, width, height);
  if (shape.slots * (name + 8) <= width - 20) return downward(shape, width, height);
  if (shape.slots * 12 <= height - 20) return sideways(shape, width - name, height);
  return radial(shape, width, height);
}

const straight = (shape, points) => (node) => [points[node], points[shape.parent[node]]];

// Both axes have one scale, and y points up.
function mapped(shape, positions, width, height) {
  const [[left, right], [bottom, top]] = [0, 1].map((axis) => positions.map((point) => point[axis]))
    .map((values) => [Math.min(...values), Math.max(...values)]);
  const size = Math.min((width - 70) / (right - left || 1e-9), (height - 60) / (top - bottom || 1e-9));
  const points = positions.map(([x, y]) =>
    [width / 2 + (x - (left + right) / 2) * size, height / 2 - (y - (bottom + top) / 2) * size]);
  return { points, link: straight(shape, points), gap: 0.5 * Math.sqrt((width * height) / points.length) };
}

function downward(shape, width, height) {
  const across = Math.min(90, (width - 20) / shape.slots), down = Math.min(90, (height - 56) / shape.deepest);
  const points = shape.slot.map((slot, node) => [
    width / 2 + (slot - shape.slots / 2) * across,
    height / 2 + (shape.depth[node] - shape.deepest / 2) * down,
  ]);
  return { points, link: straight(shape, points), gap: Math.min(across, down) };
}

function sideways(shape, width, height) {
  const across = Math.min(160, (width - 50) / shape.deepest), down = Math.min(40, (height - 20) / shape.slots);
  const points = shape.slot.map((slot, node) => [
    width / 2 + (shape.depth[node] - shape.deepest / 2) * across,
    height / 2 + (slot - shape.slots / 2) * down,
  ]);
  return { points, link: straight(shape, points), gap: Math.min(across, down) };
}

// A long, thin tree runs to and fro like a furrow.
function winding(shape, width, height) {
  const rows = Math.max(1, Math.round(Math.sqrt((shape.deepest * height) / width / (shape.slots + 0.4))));
  const columns = Math.ceil((shape.deepest + 1) / rows);
  const across = (width - 60) / columns, down = (height - 20) / Math.ceil((shape.deepest + 1) / columns);
  const points = shape.slot.map((slot, node) => {
    const row = Math.floor(shape.depth[node] / columns), column = shape.depth[node] % columns;
    const back = row % 2, lane = slot / shape.slots - 0.5;
    return [
      30 + across * (0.5 + (back ? columns - 1 - column : column)),
      10 + down * (row + 0.5 + 0.7 * (back ? -lane : lane)),
    ];
  });
  return { points, link: straight(shape, points), gap: Math.min(across, down / shape.slots) };
}

// Rings by depth. A hub's many leaves would overlap on one ring, so they spread over several.
function radial(shape, width, height) {
  const radius = Math.min(width, height) / 2 - 16, stretch = clamp(width / height, 1, 1.25);
  // Rings with many nodes lie far out, where there is room for them.
  const within = Array(shape.deepest + 1).fill(0);
  shape.depth.forEach((depth, node) => (within[depth] = Math.max(within[depth], node)));
  const ring = (depth) =>
    radius * (0.4 * (depth / shape.deepest) ** 0.7 + 0.6 * Math.sqrt(within[depth] / within.at(-1)));
  const angle = shape.slot.map((slot) => (2 * Math.PI * slot) / shape.slots - Math.PI / 2);
  const reach = shape.depth.map(ring);
  for (const siblings of shape.children.filter((each) => each.length > 8)) {
    const depth = shape.depth[siblings[0]], inward = ring(depth) - ring(depth - 1);
    const rings = Math.min(Math.ceil((22 * shape.slots) / (2 * Math.PI * ring(depth))), 16);
    const step = Math.min(14, (0.6 * inward) / rings);
    siblings.filter((node) => !shape.children[node].length)
      .forEach((node, i) => (reach[node] -= step * (i % rings)));
  }
  const at = (r, a) => [width / 2 + stretch * r * Math.cos(a), height / 2 + r * Math.sin(a)];
  const points = reach.map((r, node) => at(r, angle[node]));
  // Along the parent's ring, then outward: such links never cross.
  const link = (node) => {
    const above = shape.parent[node], turn = angle[above] - angle[node];
    const steps = above ? Math.ceil(Math.abs(turn) / 0.08) : 0;
    const arc = Array.from({ length: steps }, (_, i) => at(reach[above], angle[node] + (turn * i) / steps));
    return [points[node], ...arc, points[above]];
  };
  return { points, link, gap: 0.6 * radius * Math.sqrt(Math.PI / points.length) };
}
