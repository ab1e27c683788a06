// What every chart has: a picture for its width, a legend, a cursor, a table, downloads and printing.

// Fits A4 and Letter.
const PRINTED_WIDTH = 660;
const TABLE_ROWS = 500;

// `draw(width, printing)` gives the chart's `pictures`, `spots` and `legend`, and perhaps a `caption`.
// `table()` gives its data as a header and rows. `subject()` says what it is of, for files.
function figure({ title, subject, controls = [], above = [], draw, table, ...steering }) {
  const holder = html("div", {
    class: "plot", tabindex: 0, role: "application", "aria-label": `${title}. The arrow keys read its figures.`,
  });
  const [legend, data] = [html("div", { class: "legend" }), html("div", { class: "scroll data", tabindex: 0, hidden: "" })];
  const readout = html("p", { class: "readout", role: "status" });
  let drawn = { spots: [] }, width = 0, printing = false;
  const cursor = cursorOf(holder, readout, () => drawn.spots, steering);
  const render = () => {
    if (!width) return;
    drawn = draw(printing ? PRINTED_WIDTH : width, printing);
    drawn.legend = drawn.legend.filter(Boolean);
    holder.replaceChildren(...drawn.pictures);
    legend.replaceChildren(...legendItems(drawn.legend));
    cursor.show();
  };
  const tabulate = () => data.hidden || data.replaceChildren(...dataTable(table()));
  new ResizeObserver(() => {
    if (printing || width === holder.clientWidth) return;
    width = holder.clientWidth;
    render();
  }).observe(holder);
  for (const moment of ["beforeprint", "afterprint"]) {
    addEventListener(moment, () => {
      printing = moment === "beforeprint";
      render();
    });
  }
  const toggle = filled(button("Table", `${title} as a table`, () => {
    data.hidden = !data.hidden;
    toggle.ariaExpanded = !data.hidden;
    tabulate();
  }), { "aria-expanded": false }, []);
  const files = { SVG: svgFile, PNG: pngFile, CSV: () => csvFile(table()) };
  const downloads = Object.entries(files).map(([kind, file]) => button(kind, `Download ${title} as ${kind}`, async () => {
    const name = `${title} ${brief(subject(), 60)}.${kind}`.toLowerCase();
    download(name, await file({ ...drawn, title: `${title}: ${subject()}` }));
  }));
  // The foot stays in view, but within its parent, so that it cannot cover the controls.
  const foot = html("div", { class: "foot" }, readout, html("div", { class: "tools" }, toggle, downloads));
  const element = html("figure", {}, heading(title, controls), above, html("div", {}, holder, legend, foot), data);
  const redraw = () => {
    render();
    tabulate();
  };
  return { element, holder, cursor, render, redraw };
}

function dataTable([header, ...rows]) {
  const text = (cell) => (typeof cell === "number" ? figures(cell, 7) : String(cell ?? ""));
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, text(cell))));
  return [
    html("table", {}, line("th", header), rows.slice(0, TABLE_ROWS).map((cells) => line("td", cells))),
    rows.length > TABLE_ROWS ? `The CSV file has all ${count(rows.length, "row")}.` : "",
  ];
}
