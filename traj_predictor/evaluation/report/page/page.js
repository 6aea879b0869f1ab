// Page layout.

const MAX_LISTED = 20;

function renderFailedSection(failed) {
  const more = failed.length - MAX_LISTED;
  return html("section", { id: "failed" },
    html("h2", { class: "worse" }, `${formatQuantity(failed.length, "recording")} left out`),
    html("ul", {},
      failed.slice(0, MAX_LISTED).map(([name, reason]) => html("li", {}, html("b", {}, html("bdi", {}, name)), ": ", reason)),
      more > 0 && html("li", {}, `and ${formatCount(more)} more, which --json lists`)));
}

function renderDetailsSection() {
  const pairs = (entries) => entries.map(([name, value]) => `${name}: ${value}`).join("; ");
  const recordings = data.results.recordings;
  const facts = [
    ["Recordings", recordings.slice(0, MAX_LISTED).join(", ") + (recordings.length > MAX_LISTED ? ", …" : "")],
    ["Settings", pairs(Object.entries(data.settings)) || "the defaults"],
    ["A window", "One person in one frame, about once per model step. Each step is averaged over the windows that reach it, and then the steps are averaged."],
    ["The truth", hasTruth ? "A separate recording, matched to the forecasts by position." : "The tracker's own later positions."],
    ["Intervals", "A jackknife over tracks, since one track's windows overlap. People who walk together, or return under a new id, are not independent, so the true intervals are somewhat wider."],
    ["Collisions", `Single paths that pass within 0.2 m of another's. Of the true paths, ${formatPercent(reference.all.true_collision_rate, 1)} do.`],
  ];
  const rows = [...models].map(([name, { all, complete, drops }]) => [
    renderModelName(name), formatCount(all.windows), formatCount(all.no_forecast), `${formatFixed(complete.ade)} / ${formatFixed(complete.fde)}`,
    formatFixed(all.nll), formatPercent(all.coverage, 1), formatPercent(all.collision_rate, 1), formatPercent(all.fallback_share, 1),
    Object.keys(drops).length ? renderName(pairs(Object.entries(drops))) : "none",
  ]);
  return [
    renderTable(["Model", "Windows", "No forecast", "Complete windows, ADE / FDE", "NLL", "In 90% region", "Collisions", "Fallback", "Dropped"], rows),
    html("dl", {}, facts.map(([term, text]) => [html("dt", {}, term), html("dd", {}, text)])),
  ];
}

const SECTIONS = [
  ["verdict", "Verdict", "", renderVerdictSection],
  ["horizon", "Horizon", "Error by horizon", renderHorizonSection],
  ["situations", "Situations", "Error by situation", renderSlicesSection],
  ["calibration", "Calibration", "Calibration: can the probabilities be trusted?", renderCalibrationSection],
  ["map", "Map", "Where it fails", renderMapSection],
  ["worst", "Worst cases", "The worst cases", renderWorstCasesSection],
  ["replay", "Replay", "Replay", renderReplaySection],
  ["details", "Details", "What was measured", renderDetailsSection],
];

function showPage() {
  const { recordings, failed } = data.results;
  const subject = recordings.length === 1 ? recordings[0] : formatQuantity(recordings.length, "recording");
  const names = [...models.keys()];
  const chooser = renderToggleGroup(names.map(renderModelName), (index) => {
    selection.model = names[index];
    selection.listeners.forEach((redraw) => redraw());
  });
  const sections = SECTIONS.map(([id, , title, content]) => html("section", { id }, title && html("h2", {}, title), content()));
  if (Object.keys(failed).length) sections.splice(1, 0, renderFailedSection(Object.entries(failed)));
  const links = SECTIONS.map(([id, title]) => html("a", { href: `#${id}` }, title));
  document.title = `${subject}: traj_predictor report`;
  document.body.append(
    html("header", {},
      html("h1", {}, "Forecast evaluation"),
      renderNote(html("bdi", {}, subject), ` · ${formatQuantity(reference.verdict.tracks, "moving track")} · ${formatQuantity(reference.all.windows, "window")}`,
        ` · up to ${reference.by_horizon.at(-1).ahead} s ahead`)),
    html("nav", {}, html("div", {}, html("div", { class: "row" }, links), chooser)),
    html("main", {}, sections));
}

showPage();
