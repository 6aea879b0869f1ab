// Errors by horizon, by slice and by location, and calibration.

const MAX_SLICES = 12;
const MAX_RANKS = 5;
const formatShort = (value) => `${+value.toFixed(2)}`;
const AHEAD = { title: "seconds ahead", format: formatShort };
const makeFractionAxis = (title) => ({ title, format: (fraction) => formatPercent(fraction), maximum: 1 });

function makeHorizonLine(name, metric, dashed = false) {
  const steps = models.get(name).by_horizon.filter((step) => step[metric] != null);
  return { name, dashed, points: steps.map((step) => [step.ahead, step[metric]]) };
}

function renderHorizonSection() {
  const names = [...models.keys()];
  const ranked = names.filter((name) => models.get(name).modes > 1);
  const lines = [...names.map((name) => makeHorizonLine(name, "fde")), ...ranked.map((name) => makeHorizonLine(name, "min_fde", true))];
  const rows = (name) => {
    const steps = models.get(name).by_horizon;
    const every = Math.ceil(steps.length / 6);
    return steps
      .map((step, at) => [`${step.ahead} s`, formatFixed(step.fde), formatFixed(step.min_fde), formatFixed(reference.by_horizon[at].fde), formatPercent(step.share_scored)])
      .filter((_, at) => (steps.length - 1 - at) % every === 0);
  };
  return renderGrid(420,
    html("div", {},
      renderLineChart({ lines, x: AHEAD, y: { title: "error, m", format: formatShort }, width: 540, height: 320 }),
      renderLegend(ranked.length > 0 && "dashed: best of K")),
    renderOnSelection((name) => renderFigure(renderModelName(name),
      renderTable(["Ahead", "One path", "Best of K", data.reference, "Scored"], rows(name)),
      "Errors in metres. A track that ends early is scored as far as it goes, so later steps rest on fewer windows.")));
}

function renderSliceTable(name, dimension, title, heading) {
  const all = models.get(name).slices[dimension];
  const ordered = dimension !== "label" && dimension !== "recording";
  const slices = ordered ? all : all.toSorted((a, b) => b.ade - a.ade).slice(0, MAX_SLICES);
  const others = (slice) => comparedModels.filter((other) => other !== name).flatMap((other) =>
    models.get(other).slices[dimension].filter((entry) => entry.name === slice.name && entry.ade != null).map((entry) => [other, entry.ade]));
  const maximum = Math.max(...slices.flatMap((slice) => [slice.ade, slice.reference_ade, ...others(slice).map(([, ade]) => ade)]));
  const rows = slices.map((slice) => [
    slice.name ? renderName(dimension === "recording" ? abbreviateRecording(slice.name) : slice.name) : html("i", {}, "no label"),
    formatCount(slice.windows),
    hasTruth && formatPercent(slice.no_forecast / (slice.windows + slice.no_forecast)),
    slice.ade != null && renderErrorBar(slice.ade, slice.reference_ade, others(slice), maximum, getColour(name)),
    formatFixed(slice.ade),
    html("span", { class: computeChange(slice) > 0.0005 ? "worse" : "" }, formatChange(computeChange(slice))),
  ]);
  const caption = slices.length < all.length && `The ${slices.length} worst of ${formatCount(all.length)}; --json has them all.`;
  return renderFigure(title, renderTable([heading, "Windows", hasTruth && "No forecast", "", "ADE, m", "Change"], rows), caption);
}

const renderSlicesSection = () => renderOnSelection((name) => [
  renderNote(renderModelName(name), `, one path. The tick is ${data.reference} on the same windows, and the dots are the other models. Rows have no intervals, so weigh them by their windows. A row has no ADE if none of its windows reaches the horizon.`),
  renderGrid(hasTruth ? 620 : 480,
    renderSliceTable(name, "motion", "By motion", "Motion"),
    renderSliceTable(name, "speed", "By speed", "Speed"),
    models.get(name).slices.distance.length > 0 && renderSliceTable(name, "distance", "By distance to the robot", "Distance"),
    renderSliceTable(name, "label", "By label", "Label"),
    renderSliceTable(name, "history", "By history length", "History"),
    renderSliceTable(name, "crowd", "By crowd size", "People in view"),
    data.results.recordings.length > 1 && renderSliceTable(name, "recording", "By recording", "Recording")),
]);

function renderCalibrationSection() {
  const MIN_PATHS = 20;
  const makeLines = (part) => [...models].map(([name, { calibration }]) => ({
    name,
    points: calibration[part].filter((bin) => !(bin.paths < MIN_PATHS)).map((bin) => [bin.stated, bin.observed]),
  }));
  const guide = [[0, 0], [1, 1]];
  const coverage = [...models.keys()].map((name) => makeHorizonLine(name, "coverage"));
  return [
    renderGrid(300,
      renderFigure("Regions",
        renderLineChart({ lines: makeLines("regions"), x: makeFractionAxis("stated probability"), y: makeFractionAxis("truth inside"), guide }),
        "Below the dotted line a model is overconfident; above it, underconfident."),
      renderFigure("The 90% region, by horizon",
        renderLineChart({ lines: coverage, x: AHEAD, y: makeFractionAxis("truth inside"), guide: [[0, 0.9], [reference.by_horizon.at(-1).ahead, 0.9]] }),
        "A planner's safety margin depends on this coverage."),
      renderFigure("Path probabilities",
        renderLineChart({ lines: makeLines("paths"), x: makeFractionAxis("stated probability"), y: makeFractionAxis("came closest"), guide }),
        `How often a ranked path was the closest of its K. Points with under ${MIN_PATHS} paths are left out.`),
      hasTruth && renderFigure("Existence probabilities",
        renderLineChart({ lines: makeLines("existence"), x: makeFractionAxis("stated probability"), y: makeFractionAxis("matches a true person"), guide }),
        "Below the dotted line, ghosts have too high a probability."),
      renderOnSelection((name) => renderFigure(["Ranks of ", renderName(name)],
        renderTable(["Rank", "Mean probability", "Closest"], models.get(name).calibration.ranks.slice(0, MAX_RANKS)
          .map(({ stated, observed }, index) => [index + 1, formatPercent(stated), formatPercent(observed)])),
        "For a calibrated ranking, the two columns are equal. A model with one path has no rows."))),
    renderLegend(),
  ];
}

const MAP_VIEWS = [
  { title: "Error", value: (cells, at) => cells.ade[at], colours: ["var(--low)", "var(--middle)", "var(--high)"], signed: false },
  {
    title: "Against the best baseline",
    value: (cells, at) => cells.ade[at] - cells.reference_ade[at],
    colours: ["var(--better)", "var(--border)", "var(--worse)"],
    signed: true,
  },
];

function renderErrorMap(location, name, { value, colours, signed: twoSided }) {
  const cells = location.models[name];
  if (!cells?.x.length) return renderNote("No window of this model reaches the horizon here.");
  // All models share one scale, set by the 95th percentile to exclude outliers.
  const sizes = Object.values(location.models).flatMap((entry) => entry.x.map((_, at) => Math.abs(value(entry, at))));
  const maximum = sizes.sort((a, b) => a - b)[Math.floor(0.95 * sizes.length)] || 1;
  const interpolateColour = (metres) => {
    const along = Math.min(Math.max(twoSided ? metres / maximum : (2 * metres) / maximum - 1, -1), 1);
    return `color-mix(in oklab, ${colours[along < 0 ? 0 : 2]} ${100 * Math.abs(along)}%, ${colours[1]})`;
  };
  const centres = cells.x.map((x, at) => [x + location.cell / 2, cells.y[at] + location.cell / 2]);
  const corners = centres.flatMap(([x, y]) => [[x - location.cell, y - location.cell], [x + location.cell, y + location.cell]]);
  const view = createTopView(corners, [location.name, location.in_site], 1080, 560, 240);
  view.layer.append(...centres.map((centre, at) => {
    const side = location.cell * view.scale * Math.min(0.35 + Math.sqrt(cells.windows[at]) / 6, 0.96);
    const [x, y] = view.at(centre).map((middle) => middle - side / 2);
    return svg("rect", { class: "cell", x, y, width: side, height: side, rx: 2, style: `fill:${interpolateColour(value(cells, at))}` },
      svg("title", {}, `x ${centre[0]}, y ${centre[1]}: ADE ${formatFixed(cells.ade[at])} m, ${data.reference} ${formatFixed(cells.reference_ade[at])} m, ${formatQuantity(cells.windows[at], "window")}`));
  }));
  return [
    view.element,
    html("div", { class: "row muted" },
      renderModelName(name),
      html("span", {}, twoSided ? `${formatFixed(maximum)} m better` : "ADE 0"),
      html("span", { class: "ramp", style: `background:linear-gradient(to right in oklab,${colours})` }),
      html("span", {}, `${formatFixed(maximum)} m ${twoSided ? "worse" : "or more"}`),
      html("span", {}, `Cells of ${location.cell} m, by where the forecast began, in the ${location.in_site ? "site's" : "fixed"} frame. Small squares rest on few windows.`)),
  ];
}

function renderMapSection() {
  const places = data.results.places;
  if (!places.length) return renderNote("Nobody was scored.");
  let [location, shown] = [places[0], MAP_VIEWS[0]];
  const drawing = renderOnSelection((name) => renderErrorMap(location, name, shown));
  const onchange = (event) => { location = places[event.target.selectedIndex]; drawing.redraw(); };
  return [
    html("div", { class: "row" },
      renderToggleGroup(MAP_VIEWS.map((view) => view.title), (index) => { shown = MAP_VIEWS[index]; drawing.redraw(); }),
      places.length > 1 && html("select", { "aria-label": "Place", onchange }, places.map(({ name }) => html("option", {}, abbreviateRecording(name))))),
    drawing,
  ];
}
