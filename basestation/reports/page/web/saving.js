// A chart as an SVG, PNG or CSV file.

const STYLES = [
  "fill", "stroke", "stroke-width", "stroke-dasharray", "stroke-linecap", "stroke-linejoin", "opacity",
];
const TEXT_STYLES = ["fill", "font-size", "font-weight"], HALO_STYLES = ["stroke", "stroke-width", "stroke-linejoin"];
const MARGIN = 12, LINE = 17;
// Browsers refuse a much larger canvas.
const LONGEST_SIDE = 16000;
const NOT_XML = /[^\t\n\r\x20-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/gu;

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name.replace(/[^\p{L}\p{N}.]+/gu, "-").replace(/^[-.]+/, "") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Text that a spreadsheet would run as a formula gets a leading apostrophe, as in Rootward's other CSV files.
function csvFile(rows) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const text = /^[=+\-@\t\r']/.test(value) ? `'${value}` : value;
    return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return new Blob(rows.map((row) => `${row.map(cell).join(",")}\r\n`), { type: "text/csv" });
}

// The pictures one above the other, under their title and caption and over their legend.
function sheet({ title, caption, pictures, legend }) {
  const width = pictures[0].width.baseVal.value, parts = [];
  let x = 0, y = 0;
  const write = (text, kind) => {
    const room = Math.floor(width / (kind ? 7.2 : 6.2));
    for (const line of text.match(new RegExp(`\\S.{0,${room}}(?=\\s|$)|\\S{${room}}`, "gsu")) ?? []) {
      parts.push(label(0, (y += LINE) - 5, line, "start", kind));
    }
  };
  write(title, "strong");
  write(caption ?? "", "");
  for (const each of pictures) {
    parts.push(filled(each.cloneNode(true), { y: y + 4 }, []));
    y += each.height.baseVal.value;
  }
  y += 4;
  for (const [symbol, name, text] of legend.filter(([symbol, , , unsaved]) => symbol && !unsaved)) {
    const room = 0.85 * textWidth(text) + 36;
    if (!x || x + room > width) [x, y] = [0, y + LINE];
    parts.push(swatch(symbol, name, x + 8, y - 4), label(x + 22, y, brief(text, Math.floor((width - 22) / 6.4))));
    x += room;
  }
  y += 4;
  for (const [, , text] of legend.filter(([symbol]) => !symbol)) write(text, "");
  return picture(width + 2 * MARGIN, Math.ceil(y) + 2 * MARGIN,
    svg("rect", { width: "100%", height: "100%", fill: colour("card") }),
    svg("g", { transform: `translate(${MARGIN} ${MARGIN})` }, parts));
}

// The page's styles do not travel with a file, so each element gets its own, in the light theme.
function standalone(chart) {
  const image = sheet(chart), stage = html("div", { class: "stage" }, image);
  image.querySelectorAll(".unsaved").forEach((mark) => mark.remove());
  // Some editors paint a name's halo over the name, so a copy of the name bears it from behind.
  image.querySelectorAll(".halo").forEach((name) => name.before(filled(name.cloneNode(true), { "aria-hidden": true }, [])));
  document.body.append(stage);
  const styled = [...image.querySelectorAll("path, line, rect, text")].map((element) => {
    const style = getComputedStyle(element);
    const names = element.tagName === "text" ? [...TEXT_STYLES, ...(element.ariaHidden ? HALO_STYLES : [])] : STYLES;
    return [element, Object.fromEntries(names.map((name) => [name, style.getPropertyValue(name)]))];
  });
  stage.remove();
  for (const [element, attributes] of styled) filled(element, attributes, []);
  filled(image, { "font-family": "Helvetica, Arial, sans-serif" }, []);
  const text = new XMLSerializer().serializeToString(image).replace(NOT_XML, "\uFFFD");
  return { text, size: [image.width, image.height].map((side) => side.baseVal.value) };
}

const svgFile = (chart) => new Blob([standalone(chart).text], { type: "image/svg+xml" });

async function pngFile(chart) {
  const { text, size } = standalone(chart), zoom = Math.min(3, LONGEST_SIDE / Math.max(...size));
  const [width, height] = size.map((side) => Math.round(zoom * side));
  const image = html("img", { src: `data:image/svg+xml,${encodeURIComponent(text)}` });
  await image.decode();
  const canvas = html("canvas", { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  return new Promise((done) => canvas.toBlob(done));
}
