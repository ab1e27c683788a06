// A legend's entries are [symbol, colour, text]. A symbol is a shape, a kind of line, or nothing.
// A fourth part, "unsaved", keeps an entry out of files, as that class does with a shape.

const LINES = {
  line: { "stroke-width": 2 },
  thin: { "stroke-width": 1.5 },
  wide: { "stroke-width": 5 },
  dashes: { "stroke-width": 1.5, "stroke-dasharray": "4 3" },
  long: { "stroke-width": 1.5, "stroke-dasharray": "9 3" },
  dots: { "stroke-width": 2, "stroke-dasharray": "2 2" },
};

function swatch(symbol, name, x, y) {
  if (symbol in LINES) return segment(x - 8, y, x + 8, y, { stroke: colour(name), ...LINES[symbol] });
  const outline = { ring: SHAPES.dot(x, y, 4.5), frame: box(x - 7, y - 4, 14, 8) }[symbol];
  if (outline) return svg("path", { d: outline, fill: "none", stroke: colour(name), "stroke-width": 2 });
  return symbol && paint(name, [SHAPES[symbol](x, y, 4)]);
}

const legendItems = (entries) => entries.map(([symbol, name, text]) =>
  html("span", {}, symbol && picture(18, 12, swatch(symbol, name, 9, 6)), text));
