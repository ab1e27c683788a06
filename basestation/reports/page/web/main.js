// Puts the page together.

// The round that a run's charts show. In the address it goes by its place in the run, from 1.
function choiceOf(run) {
  const key = (trace) => String(trace.at + 1);
  const chosen = setting(`${run.key}.round`, run.traces.map(key), String(run.chosen + 1));
  return {
    setting: chosen,
    listen: chosen.listen,
    get trace() {
      return run.traces.find((trace) => key(trace) === chosen.value);
    },
    set: (trace) => trace && chosen.set(key(trace)),
    within: (first, last) => run.traces.find(({ at }) => first <= at && at <= last),
  };
}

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
function runColumns(runs) {
  const any = (has) => runs.some(has);
  const panels = [
    summaryCard, historyCard, spreadCard, any((run) => run.events.list.length) && eventsCard, timelineCard, treeCard,
    any((run) => run.results) && resultsCard, any((run) => run.accuracy) && accuracyCard,
  ].filter(Boolean);
  return html("div", { class: "runs", style: `--panels:${panels.length}` }, runs.map((run, i) => {
    run.key = i + 1;
    const choice = choiceOf(run);
    return html("article", { class: "run" }, panels.map((panel) => panel(run, choice, runs)));
  }));
}

const report = JSON.parse(document.getElementById("data").textContent);
document.title = `Rootward: ${report.runs.map((run) => run.name).join(", ")}`;
filled(document.querySelector("main"), {}, [
  html("header", {}, html("h1", {}, "Rootward report"),
    html("p", { class: "notes" }, "To read a chart's figures, point at it, tap it, or tab to it and use the arrow keys.")),
  report.runs.length > 1 && comparisonCard(report.runs, report.comparison),
  runColumns(report.runs),
]);
