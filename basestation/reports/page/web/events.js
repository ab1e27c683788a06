// The list of a run's faults and other events, each of which leads to its round.

function eventsCard(run, choice) {
  const title = "Faults and events", { list, omitted } = run.events;
  if (!list.length) return emptyCard("events", title, "None.");
  const rows = list.map((event) => {
    const trace = choice.within(event.at, event.last), rounds = event.rounds.map((round) => brief(round, 24));
    const show = () => {
      choice.open(trace);
      panelOf(run, "timeline").querySelector(".plot").focus({ preventScroll: true });
    };
    return html("li", {},
      html("span", { class: "soft" }, rounds[1] ? `rounds ${rounds.join(" to ")}` : `round ${rounds[0]}`),
      html("span", {}, html("b", {}, event.kind), ` ${event.text}`),
      trace ? button("Timeline", `Timeline of round ${trace.round}`, show) : html("span", { class: "soft" }, "no timeline"));
  });
  const status = html("p", { class: "notes", role: "status" });
  const filter = (text) => {
    const words = text.toLowerCase().split(/\s+/);
    rows.forEach((row, i) => (row.hidden = !words.every((word) => `${list[i].kind} ${list[i].text}`.toLowerCase().includes(word))));
    const found = rows.filter((row) => !row.hidden).length;
    status.textContent = [
      found < rows.length && `${figures(found)} of ${count(rows.length, "event")} match.`,
      omitted && `The page leaves out ${count(omitted, "earlier event")}.`,
    ].filter(Boolean).join(" ");
  };
  filter("");
  return card("events",
    heading(title, searchBox("Find a fault", filter)), html("ul", { class: "scroll", tabindex: 0 }, rows), status);
}
