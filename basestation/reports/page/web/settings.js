// What the reader has chosen lives in the address, so Back, Forward, reloading and links restore it.

const address = () => new URLSearchParams(location.hash.slice(1));

// One of `options`, which are texts.
function setting(key, options, fallback = options[0]) {
  const read = () => (options.includes(address().get(key)) ? address().get(key) : fallback);
  const listeners = [];
  const follow = () => {
    if (chosen.value === read()) return;
    chosen.value = read();
    listeners.forEach((listener) => listener());
  };
  const chosen = {
    options,
    value: read(),
    listen: (listener) => listeners.push(listener),
    set(value) {
      if (value === chosen.value) return;
      saveViews();
      const all = address();
      all.set(key, value);
      location.hash = all;
      follow();
    },
  };
  addEventListener("hashchange", follow);
  return chosen;
}

// A drag changes a view more often than browsers let the address change, so views wait here a moment.
const unsavedViews = new Map();
let viewTimer;

function saveViews() {
  if (!unsavedViews.size) return;
  const all = address();
  unsavedViews.forEach((text, key) => all.set(key, text));
  unsavedViews.clear();
  history.replaceState(null, "", `#${all}`);
}

// The numbers that say how a chart is zoomed, under the present `key()`. Changing them is no step for Back.
function viewSetting(key, whole, redraw) {
  const read = () => unsavedViews.get(key()) ?? address().get(key()) ?? "";
  let drawn;
  addEventListener("hashchange", () => drawn !== read() && redraw());
  return {
    get value() {
      drawn = read();
      const numbers = drawn.split("_").map(Number);
      return numbers.length === whole.length && numbers.every(Number.isFinite) ? numbers : whole;
    },
    set(...numbers) {
      unsavedViews.set(key(), numbers.map((number) => Number(number.toFixed(7))).join("_"));
      clearTimeout(viewTimer);
      viewTimer = setTimeout(saveViews, 100);
      redraw();
    },
  };
}

// A browser would restore a menu's old choice by itself, behind the charts' back.
function menu(title, chosen, texts) {
  const select = html("select", { "aria-label": title, autocomplete: "off", onchange: () => chosen.set(select.value) },
    chosen.options.map((value, i) => html("option", { value }, texts[i])));
  const show = () => (select.value = chosen.value);
  chosen.listen(show);
  show();
  return select;
}
