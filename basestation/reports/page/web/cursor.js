// Reading a chart by mouse, touch or keyboard.
//
// A chart's spots are what can be pointed at. Each has an `area` [x, y, width, height] in the chart's
// last picture and `lines()` of text, and may have a `row`, and a `pick()` for a click or Enter.

const REACH = 24;

function pointer(event, holder) {
  const frame = holder.lastChild.getBoundingClientRect();
  return [event.clientX - frame.left, event.clientY - frame.top];
}

// Of spots that overlap, the later one lies on top.
function spotAt(spots, [x, y]) {
  let nearest = -1, least = REACH;
  spots.forEach(({ area: [left, top, width, height] }, i) => {
    const distance = Math.hypot(x - clamp(x, left, left + width), y - clamp(y, top, top + height));
    if (distance <= least) [nearest, least] = [i, distance];
  });
  return nearest;
}

function spotAfter(spots, at, key) {
  const { row } = spots[at] ?? {}, rowStart = (wanted) => spots.findIndex((spot) => spot.row === wanted);
  const vertical = (by) => (row === undefined ? at + by : rowStart(row + by) < 0 ? at : rowStart(row + by));
  const moves = {
    ArrowLeft: () => at - 1, ArrowRight: () => at + 1, ArrowUp: () => vertical(-1), ArrowDown: () => vertical(1),
    PageUp: () => at - 10, PageDown: () => at + 10, Home: () => 0, End: () => spots.length - 1,
  };
  return key in moves ? clamp(moves[key](), 0, spots.length - 1) : undefined;
}

function showTip(event, lines) {
  const tip = document.getElementById("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.textContent = lines.join("\n");
  tip.style.left = "0";
  tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${clamp(event.clientY + 14, 0, innerHeight - tip.offsetHeight - 4)}px`;
}

// The spot that the reader has chosen: outlined in the picture, and described in the `readout`.
function cursorOf(holder, readout, spots, { keys = {}, step, onmove }) {
  const outline = svg("rect", { class: "cursor unsaved", rx: 3 });
  const linesOf = (at) => spots()[at]?.lines().filter(Boolean);
  const cursor = {
    at: -1,
    show() {
      const spot = spots()[cursor.at], text = linesOf(cursor.at)?.join(" · ") ?? "";
      if (readout.textContent !== text) readout.textContent = text;
      if (!spot) return outline.remove();
      const [x, y, width, height] = spot.area;
      holder.lastChild.append(filled(outline, { x: x - 1, y: y - 1, width: width + 2, height: height + 2 }, []));
    },
    move(to) {
      cursor.at = to;
      onmove?.(to);
      cursor.show();
    },
    reveal: () => outline.scrollIntoView({ block: "nearest" }),
  };
  let pressed = [0, 0];
  const travelled = (event) => Math.hypot(event.clientX - pressed[0], event.clientY - pressed[1]);
  filled(holder, {
    onpointerleave: (event) => showTip(event, null),
    onpointerdown: (event) => (pressed = [event.clientX, event.clientY]),
    onpointermove: (event) =>
      showTip(event, event.pointerType === "mouse" && !event.buttons && linesOf(spotAt(spots(), pointer(event, holder)))),
    onclick(event) {
      if (travelled(event) > 5) return;
      cursor.move(spotAt(spots(), pointer(event, holder)));
      spots()[cursor.at]?.pick?.();
    },
    onkeydown(event) {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      const to = step?.(cursor.at, event.key) ?? spotAfter(spots(), cursor.at, event.key);
      const actions = { Enter: () => spots()[cursor.at]?.pick?.(), Escape: () => cursor.move(-1), ...keys };
      if (to === undefined && !(event.key in actions)) return;
      event.preventDefault();
      if (to === undefined) return actions[event.key]();
      cursor.move(to);
      cursor.reveal();
    },
  }, []);
  return cursor;
}
