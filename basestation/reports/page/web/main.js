// Puts the page together.

// The round that a run's charts show, and those who redraw when it changes.
function choiceOf(run) {
  const listeners = [];
  return {
    trace: run.traces.find((trace) => trace.at === run.chosen),
    listen: (listener) => listeners.push(listener),
    set(trace) {
      this.trace = trace;
      listeners.forEach((listener) => listener());
    },
  };
}

function summaryCard(run) {
  const pair = (term, text) => [html("dt", {}, term), html("dd", {}, text)];
  return html("section", { class: "card summary" },
    html("div", {},
      html("h2", {}, run.name),
      html("p", { class: "soft" }, run.about),
      html("dl", { class: "figures" }, run.figures.map(([name, , text]) => html("div", {}, pair(name, text))))),
    html("dl", { class: "facts" }, run.facts.map((fact) => pair(...fact))));
}

function comparisonCard(runs, [header, ...rows]) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("section", { class: "card comparison" },
    html("div", { class: "scroll" }, html("table", {}, row("th", header), rows.map((cells) => row("td", cells)))),
    ["s", "steps"].map((unit) => overlay(runs, unit)));
}

function runColumn(run, _, peers) {
  const choice = choiceOf(run);
  return html("article", { class: "run" },
    summaryCard(run), historyCard(run, peers, choice), spreadCard(run),
    treeCard(run, choice), timelineCard(run, choice));
}

const report = JSON.parse(document.getElementById("data").textContent);
document.title = `Rootward: ${report.runs.map((run) => run.name).join(", ")}`;
filled(document.querySelector("main"), {}, [
  html("h1", {}, "Rootward report"),
  report.runs.length > 1 && comparisonCard(report.runs, report.comparison),
  html("div", { class: "runs" }, report.runs.map(runColumn)),
]);
