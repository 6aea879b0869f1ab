// The verdict against the best baseline, and each model's worst slices.

const MIN_SLICE_WINDOWS = 100;
const OUTCOMES = {
  better: "is better than the best baseline",
  worse: "is worse than the best baseline",
  unclear: "is not shown to differ from the best baseline",
};
const SLICE_PHRASES = {
  label: (name) => (name ? ["on the label ", renderName(name)] : "on people with no label"),
  history: (name) => `with ${name} of history`,
  crowd: (name) => `with ${name} in view`,
  speed: (name) => `at a speed of ${name}`,
  motion: (name) => `on people who are ${name}`,
  distance: (name) => `at ${name} from the robot`,
  recording: (name) => ["in ", renderName(abbreviateRecording(name))],
};

const computeChange = (slice) => (slice.ade == null ? NaN : slice.ade / slice.reference_ade - 1);
const renderInterval = ({ value, low, high }, format) =>
  [format(value), low != null && html("span", { class: "muted" }, ` (${format(low)} to ${format(high)})`)];

function renderVerdictSummary(name) {
  const { verdict, slices, all, detection, trained_on: trainedOn } = models.get(name);
  const headline = (...words) => html("h2", { class: `headline ${verdict.outcome}` }, renderName(name), words);
  if (name === data.reference) return [headline(" is the best baseline"), html("p", {}, "Choose another model above.")];
  if (!verdict.windows) return [headline(" has no forecast of a moving person to score")];
  const { value, low, high } = verdict.ade_change;
  const size = value == null
    ? `${data.reference} has no error here.`
    : `On moving people, up to ${verdict.horizon} s ahead, its ADE is ${formatFixed(verdict.ade.value)} m: ${formatPercent(Math.abs(value), 1)} ${value < 0 ? "lower" : "higher"} than that of ${data.reference}.`;
  const intervalText = low == null
    ? `That rests on ${formatQuantity(verdict.tracks, "track")}; an interval needs ${data.minTrackCount}.`
    : `Over ${formatQuantity(verdict.tracks, "track")}, the ${formatPercent(data.confidence)} interval of the change is ${formatChange(low)} to ${formatChange(high)}.`;
  const missed = all.no_forecast / (all.windows + all.no_forecast);
  return [
    headline(" ", OUTCOMES[verdict.outcome]),
    html("p", {}, size, " ", intervalText),
    trainedOn.length > 0 && html("p", { class: "worse" },
      `It was trained on ${formatQuantity(trainedOn.length, "recording")} of those scored here. Use other recordings for an unbiased verdict.`),
    html("ul", {}, findWorstSlices(slices).map((text) => html("li", {}, text)),
      all.coverage != null && html("li", {}, `Its 90% regions hold ${formatPercent(all.coverage)} of the true positions.`),
      missed > 0 && html("li", {}, `It has no forecast for ${formatPercent(missed, 1)} of the windows.`),
      hasTruth
        ? html("li", {}, `${formatPercent(detection.nearby_no_forecast, 1)} of the people within ${data.nearbyDistance} m of the robot have no forecast, `,
          `and ${formatPercent(detection.ghost_fraction, 1)} of the forecasts are ghosts. The ADE with penalties for both is ${formatFixed(detection.penalized_ade)} m.`)
        : html("li", {}, "The truth is the tracker's own output, so missed people and ghosts are not counted. Use --truth to count them.")),
  ];
}

/** Of the slices with enough windows, the one with the largest ADE and the one with the largest change from the baseline. */
function findWorstSlices(slices) {
  const candidates = Object.entries(slices)
    .map(([dimension, rows]) => rows
      .filter((row) => row.windows >= MIN_SLICE_WINDOWS && row.reference_ade > 0 && !(dimension === "history" && row.name === "0 s"))
      .map((row) => ({ ...row, where: SLICE_PHRASES[dimension](row.name) })))
    .filter((rows) => rows.length > 1) // A dimension with one slice cannot be ranked.
    .flat();
  if (!candidates.length) return [];
  const [largest, weakest] = [(row) => row.ade, computeChange].map((by) => candidates.toSorted((a, b) => by(b) - by(a))[0]);
  const basis = (row) => ` over ${formatQuantity(row.windows, "window")}.`;
  return [
    ["Excluding first detections and rare situations, its error is largest ", largest.where, `: ${formatFixed(largest.ade)} m`, basis(largest)],
    ["It compares worst ", weakest.where, `: ${formatChange(computeChange(weakest))}`, basis(weakest)],
  ];
}

function renderVerdictSection() {
  const ends = comparedModels.flatMap((name) => Object.values(models.get(name).verdict.ade_change));
  const range = Math.max(0.01, ...ends.map(Math.abs));
  const rows = [...models].map(([name, { verdict, moving, standing, modes }]) => {
    const compared = name !== data.reference;
    return [
      renderModelName(name),
      compared && html("b", { class: verdict.outcome }, verdict.outcome),
      compared && renderIntervalBar(verdict.ade_change, range, getColour(name)),
      compared && renderInterval(verdict.ade_change, formatChange),
      renderInterval(verdict.ade, formatFixed),
      formatFixed(verdict.fde.value),
      modes > 1 ? [`${formatFixed(moving.min_ade)} / ${formatFixed(moving.min_fde)}`, html("span", { class: "muted" }, ` K=${modes}`)] : "–",
      formatFixed(standing.ade),
    ];
  });
  return [
    renderOnSelection(renderVerdictSummary),
    renderTable(["Model", "Verdict", "", "Change in ADE", "ADE, m", "FDE, m", "Best of K, ADE / FDE", "Standing, ADE"], rows),
    renderNote("ADE is the mean distance between one forecast path and the truth, and FDE the final one. All columns but the last are for moving people. ",
      `Changes are against ${data.reference}, on the windows that both forecast. The baselines are tuned on these recordings. `,
      models.has(data.published) && `“${data.published}” is what the robot sent, and its one path is the likeliest that it sent.`),
  ];
}
