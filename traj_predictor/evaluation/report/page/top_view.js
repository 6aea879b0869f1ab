// Top views: the map, and people with their paths.

const VIEW_MARGIN = 1;
const MAX_CAPTIONS = 40;

/** The points of a path that is stored as centimetres from each point to the next. */
function decodePath(start, deltas) {
  const points = [start];
  for (let at = 0; at < deltas.length; at += 2) {
    const [x, y] = points.at(-1);
    points.push([x + deltas[at] / 100, y + deltas[at + 1] / 100]);
  }
  return points;
}

/** An SVG of the given `width` that contains `points`. Its height is at most `maxHeight`. */
function createTopView(points, [locationName, inSite], width, maxHeight, minHeight = maxHeight) {
  const [[left, right], [bottom, top]] = [0, 1].map((axis) => [
    points.reduce((minimum, point) => Math.min(minimum, point[axis]), Infinity) - VIEW_MARGIN,
    points.reduce((maximum, point) => Math.max(maximum, point[axis]), -Infinity) + VIEW_MARGIN,
  ]);
  const scale = Math.min(width / (right - left), maxHeight / (top - bottom));
  const height = Math.max(scale * (top - bottom), minHeight);
  const at = ([x, y]) => [width / 2 + (x - (left + right) / 2) * scale, height / 2 - (y - (bottom + top) / 2) * scale];

  const walls = inSite && data.mapImages.find((image) => image.places.includes(locationName));
  const bar = roundUpStep(width / scale / 12);
  const layer = svg("g");
  const element = svg("svg", { class: "top-view", viewBox: `0 0 ${width} ${height}` },
    walls && svg("image", {
      href: `data:image/png;base64,${walls.image}`,
      width: walls.size[0],
      height: walls.size[1],
      preserveAspectRatio: "none",
      style: "image-rendering:pixelated",
      transform: `translate(${at(walls.origin)}) scale(${scale},${-scale}) rotate(${(walls.origin[2] * 180) / Math.PI})`,
    }),
    layer,
    svg("path", { d: `M10,${height - 14}v5h${bar * scale}v-5`, fill: "none", stroke: "var(--text)" }),
    svg("text", { class: "caption", x: 16 + bar * scale, y: height - 8 }, `${bar} m`));
  return { element, layer, at, scale };
}

/** All points of a person's paths, for fitting a view. */
function getExtent(person) {
  const paths = [person.past, person.truth, ...person.forecasts.map((forecast) => forecast.path)];
  return paths.flatMap((deltas) => decodePath(person.at, deltas));
}

/** The selected model's ranked paths lie under its single path. `compared` adds the other models'. */
function renderPerson(view, person, { compared = false, faint = false, captioned = false }) {
  const line = (deltas, stroke, width, more = {}) =>
    svg("polyline", { points: decodePath(person.at, deltas).map(view.at).join(" "), stroke, "stroke-width": width, ...more });
  const entry = person.forecasts.find((forecast) => forecast.model === selection.model);
  const others = compared ? person.forecasts.filter((forecast) => forecast !== entry) : [];
  const colour = getColour(selection.model);
  const [x, y] = view.at(person.at);
  const errors = person.forecasts.map(({ model, ade }) => `${model}: ADE ${formatFixed(ade)} m`);
  return svg("g", { class: "person", opacity: faint ? 0.3 : 1 },
    svg("title", {}, [`${person.id} ${person.label}`, ...errors].join("\n")),
    line(person.past, "var(--muted)", 3, { "stroke-dasharray": "0 5" }),
    entry?.modes.map(([probability, deltas]) => line(deltas, colour, 1 + 7 * probability, { opacity: 0.22 })),
    others.map(({ model, path }) => line(path, getColour(model), 1.5)),
    entry && line(entry.path, colour, 2.5, { class: "forecast" }),
    line(person.truth, "var(--text)", 1.5, { "stroke-dasharray": "4 4" }),
    svg("circle", { cx: x, cy: y, r: 5, fill: "var(--text)", stroke: "transparent", "stroke-width": 14 }),
    captioned && svg("text", { class: "caption", x: x + 8, y: y - 7 }, [...person.id].slice(0, 12).join("")));
}

function renderRobot(view, pose) {
  const transform = `translate(${view.at(pose)}) rotate(${(-pose[2] * 180) / Math.PI})`;
  return svg("path", { d: "M11,0L-7,8L-3,0L-7,-8z", fill: "var(--worse)", transform }, svg("title", {}, "the robot"));
}

const renderPathLegend = () => renderLegend("···· history", "╌╌ ground truth", "pale: the ranked paths, wider if likelier", "red arrow: the robot");
