// Puts the page together.

function summaryCard(run) {
  const pair = (term, text) => [html("dt", {}, term), html("dd", {}, text)];
  return card("summary",
    html("div", {},
      html("h2", {}, run.name),
      html("p", { class: "soft" }, run.about),
      html("dl", { class: "figures" }, run.figures.map(([name, , text]) => html("div", {}, pair(name, text))))),
    html("dl", { class: "facts" }, run.facts.map((fact) => pair(...fact))));
}

// Runs side by side have the same panels, so that these line up.
function runColumns(runs, timelineFirst) {
  const any = (has) => runs.some(has);
  const allRounds = [historyCard, spreadCard, any((run) => run.events.list.length) && eventsCard], oneRound = [timelineCard, treeCard];
  const panels = [
    summaryCard, ...(timelineFirst ? [...oneRound, ...allRounds] : [...allRounds, ...oneRound]),
    any((run) => run.results) && resultsCard, any((run) => run.accuracy) && accuracyCard,
  ].filter(Boolean);
  return html("div", { class: "runs", style: `--panels:${panels.length}` }, runs.map((run, i) => {
    run.key = i + 1;
    const choice = choiceOf(run);
    return html("article", { class: "run" }, panels.map((panel) => panel(run, choice, runs)));
  }));
}

const report = JSON.parse(document.getElementById("data").textContent);
// One or two rounds make no curve, so such a page leads with what happened in a round.
const short = report.runs.every((run) => run.rounds <= 2 && run.traces.length);
const curves = ["s", "steps"].map((unit) => overlay(report.runs, unit)).filter(Boolean);
document.title = `Rootward: ${report.runs.map((run) => run.name).join(", ")}`;
filled(document.querySelector("main"), {}, [
  html("header", {}, html("h1", {}, "Rootward report"),
    html("p", { class: "notes" }, "To read a chart's figures, point at it, tap it, or tab to it and use the arrow keys.")),
  report.runs.length > 1 && comparisonCard(report.comparison, !short && curves),
  runColumns(report.runs, short),
  short && curves.length && card("comparison", curves),
]);
