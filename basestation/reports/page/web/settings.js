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
      const all = address();
      all.set(key, value);
      location.hash = all;
      follow();
    },
  };
  addEventListener("hashchange", follow);
  return chosen;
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
