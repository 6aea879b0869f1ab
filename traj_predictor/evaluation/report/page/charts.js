// Line charts, and inline bars for tables.

/** The smallest 1, 2 or 5 times a power of ten that is at least `minimum`. */
function roundUpStep(minimum) {
  const power = 10 ** Math.floor(Math.log10(minimum || 1));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= minimum * 0.999);
}

function computeTicks(maximum) {
  const step = roundUpStep(maximum / 6);
  return Array.from({ length: Math.max(Math.ceil(maximum / step - 1e-9), 1) + 1 }, (_, index) => index * step);
}

/**
 * `lines` are {name, points: [[x, y]], dashed}; `guide` is the points of a line to compare with.
 * Each axis is {title, format, maximum}, and starts at zero.
 */
function renderLineChart({ lines, x, y, guide, width = 350, height = 270 }) {
  const all = lines.flatMap((line) => line.points);
  if (!all.length) return renderNote("No model here states this.");
  const [xs, ys] = [x, y].map((axis, at) => computeTicks(axis.maximum ?? Math.max(...all.map((point) => point[at]))));
  const scaleX = (value) => 48 + ((width - 66) * value) / xs.at(-1);
  const scaleY = (value) => height - 40 - ((height - 62) * value) / ys.at(-1);
  const formatPoints = (points) => points.map(([a, b]) => `${scaleX(a)},${scaleY(b)}`).join(" ");
  const renderLine = ({ name, points, dashed }) =>
    svg("g", { fill: getColour(name), stroke: getColour(name) },
      svg("polyline", { points: formatPoints(points), "stroke-width": 2, "stroke-dasharray": dashed ? "5 5" : "none" }),
      points.map(([a, b]) =>
        svg("circle", { cx: scaleX(a), cy: scaleY(b), r: dashed ? 1.5 : 2.5, "stroke-width": 10, "stroke-opacity": 0 },
          svg("title", {}, `${name}: ${y.format(b)} at ${x.format(a)}`))));
  return svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${y.title} by ${x.title}` },
    ys.map((tick) => [
      svg("line", { class: "rule", x1: scaleX(0), x2: scaleX(xs.at(-1)), y1: scaleY(tick), y2: scaleY(tick) }),
      svg("text", { x: scaleX(0) - 6, y: scaleY(tick) + 4, "text-anchor": "end" }, y.format(tick)),
    ]),
    xs.map((tick) => svg("text", { x: scaleX(tick), y: scaleY(0) + 17, "text-anchor": "middle" }, x.format(tick))),
    svg("text", { x: scaleX(xs.at(-1) / 2), y: height - 4, "text-anchor": "middle" }, x.title),
    svg("text", { x: 0, y: 11 }, y.title),
    guide && svg("polyline", { points: formatPoints(guide), stroke: "var(--text)", "stroke-dasharray": "1 4" }),
    lines.toReversed().map(renderLine));
}

/** An estimate and its interval, on a scale of plus and minus `range` around no change. */
function renderIntervalBar({ value, low, high }, range, colour) {
  const at = (change) => 90 + (84 * change) / range;
  return svg("svg", { width: 180, height: 26, stroke: colour, fill: colour, "aria-hidden": true },
    svg("line", { x1: 90, x2: 90, y1: 0, y2: 26, stroke: "var(--muted)" }),
    low != null && svg("line", { x1: at(low), x2: at(high), y1: 13, y2: 13, "stroke-width": 3 }),
    value != null && svg("circle", { cx: at(value), cy: 13, r: 4 }));
}

/** A model's error as a bar, with a tick at the baseline's and a dot for each of `others`. */
function renderErrorBar(value, referenceValue, others, maximum, colour) {
  const at = (metres) => (106 * metres) / (maximum || 1);
  return svg("svg", { width: 110, height: 16, "aria-hidden": true },
    svg("rect", { y: 3, width: at(value), height: 10, rx: 2, fill: colour }),
    svg("rect", { x: at(referenceValue), width: 2, height: 16, fill: "var(--text)" }),
    others.map(([name, metres]) =>
      svg("circle", { cx: at(metres), cy: 8, r: 3.5, fill: getColour(name), stroke: "var(--card)" },
        svg("title", {}, `${name}: ${formatFixed(metres)} m`))));
}
