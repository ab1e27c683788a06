// What a run's panels share: the round that they show, and the node that was looked for.

// In the address, a round goes by its place in the run, from 1.
function choiceOf(run) {
  const key = (trace) => String(trace.at + 1), seekers = [];
  const chosen = setting(`${run.key}.round`, run.traces.map(key), String(run.chosen + 1));
  const choice = {
    setting: chosen,
    listen: chosen.listen,
    get trace() {
      return run.traces.find((trace) => key(trace) === chosen.value);
    },
    within: (first, last) => run.traces.find(({ at }) => first <= at && at <= last),
    open(trace) {
      if (!trace) return;
      chosen.set(key(trace));
      const panel = panelOf(run, "timeline");
      panel.scrollIntoView({ block: panel.offsetHeight > innerHeight ? "start" : "nearest" });
    },
    // What choosing a round will do, given its `trace` if the page has one.
    offer(trace) {
      if (trace) return `Click or press Enter for the timeline of round ${trace.round}`;
      return run.traces.length < run.traced ? "No timeline on this page; --round adds any round that has a trace" : "No trace, so no timeline";
    },
    onseek: (listener) => seekers.push(listener),
    // The page itself scrolls to the node's row only with `reveal`.
    seek: (id, reveal) => seekers.forEach((listener) => listener(id, reveal)),
  };
  return choice;
}

const panelOf = (run, kind) => document.querySelector(`.run:nth-child(${run.key}) > .${kind}`);
