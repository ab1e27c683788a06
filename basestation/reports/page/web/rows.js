// Which rows a timeline has, and what is in each.

// The row of time on the critical path that is no node's.
const NO_NODE = -1;
const ownerless = (trace) => trace.delays.find(([, node]) => node === NO_NODE);

// Depth first, and the path's child before its siblings, so that the path is one staircase.
// The `found` node always has a row with its name.
function timelineRows(trace, mode, found) {
  const { children } = shapeOf(trace.tree), critical = new Set(trace.route), order = [];
  for (const stack = [0]; stack.length;) {
    order.push(stack.pop());
    const below = children[order.at(-1)].toReversed();
    stack.push(...below.filter((n) => mode !== "path" && !critical.has(n)), ...below.filter((n) => critical.has(n)));
  }
  if (found >= 0 && !order.includes(found)) order.push(found);
  const even = mode === "tall" ? 16 : Math.min(26, 400 / order.length);
  if (even >= 12) return stacked(trace, order, critical, found, () => even);
  // In a crowd, the path and the nodes that finish next to last keep rows that can be read.
  const rest = order.slice(critical.size);
  const late = rest.toSorted((a, b) => trace.finish[b] - trace.finish[a]).slice(0, clamp(18 - critical.size, 0, 12));
  const ahead = new Set([...order.slice(0, critical.size), ...late, ...rest.filter((node) => node === found)]);
  const crowd = rest.filter((node) => !ahead.has(node));
  const tall = Math.min(17, (crowd.length ? Math.max(300, even * ahead.size) : 480) / ahead.size);
  const thin = Math.min(13, (500 - tall * ahead.size) / crowd.length);
  return stacked(trace, [...ahead, ...crowd], critical, found, (node) => (ahead.has(node) ? tall : thin));
}

function stacked(trace, order, critical, found, heightOf) {
  let y = 2, namedAt = -Infinity;
  return [...(ownerless(trace) ? [NO_NODE] : []), ...order].map((node) => {
    const height = node === NO_NODE ? 18 : Math.max(heightOf(node), node === found ? 24 : 0), top = y;
    const named = top + height / 2 - namedAt >= (height >= 11.5 ? 11 : 26) && (height >= 4 || critical.has(node));
    if (named) namedAt = top + height / 2;
    y += height;
    return { node, top, height, named, critical: critical.has(node) };
  });
}

// As [kind, start, end, units, job].
function actionsOf(trace, node) {
  const numbers = trace.bars[node] ?? [], actions = [];
  for (let i = 0, end = trace.start; i < numbers.length; i += 3) {
    const start = end + numbers[i];
    end = start + numbers[i + 1];
    const job = trace.jobs[trace.barJobs?.[node][i / 3]];
    actions.push([numbers[i + 2] < 0 ? "sending" : "computing", start * trace.part, end * trace.part, Math.abs(numbers[i + 2]), job]);
  }
  return actions;
}

// For each node: its actions, its delays on the critical path, and its packets that were held up.
function barsByNode(trace) {
  const bars = new Map([[NO_NODE, []], ...trace.bars.map((_, node) => [node, actionsOf(trace, node)])]);
  const held = trace.held.map((packet) => ["held up", ...packet]);
  for (const [kind, node, start, end] of [...trace.delays, ...held]) {
    bars.get(node).push([kind, start * trace.part, end * trace.part]);
  }
  for (const own of bars.values()) own.sort((a, b) => a[1] - b[1]);
  return bars;
}
