// The report's data and DOM helpers. Text is only inserted as text nodes.

const packed = Uint8Array.from(atob(document.getElementById("data").textContent), (c) => c.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const models = new Map(Object.entries(data.results.models));
const comparedModels = [...models.keys()].filter((name) => name !== data.reference);
const reference = models.get(data.reference);
const hasTruth = reference.detection.ghost_fraction != null;

const PALETTE = ["#2f7de1", "#e8830c", "#b14fc5", "#159f8c", "#d6456f", "#8a9a1b", "#a0673c"];
const getColour = (name) => (name === data.reference ? "#8b95a1" : PALETTE[comparedModels.indexOf(name) % PALETTE.length]);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}
const html = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const formatFixed = (value, digits = 2) => (value == null ? "–" : value.toFixed(digits));
const formatCount = (value) => value.toLocaleString("en");
const formatQuantity = (value, noun) => `${formatCount(value)} ${noun}${value === 1 ? "" : "s"}`;
const formatPercent = (fraction, digits = 0) => (fraction == null ? "–" : `${(100 * fraction).toFixed(digits)}%`);
const formatChange = (fraction) => (Number.isFinite(fraction) ? (fraction < 0 ? "−" : "+") + formatPercent(Math.abs(fraction), 1) : "–");

// A bdi keeps right-to-left text, or a stray direction mark, from reordering what is around it.
const renderName = (text) => html("bdi", { class: "name", title: text }, text);

/** The shortest suffix of a recording's path that is unique among the recordings. */
function abbreviateRecording(path) {
  const parts = path.split("/");
  const tails = parts.map((_, at) => parts.slice(-1 - at).join("/"));
  const findMatches = (tail) => data.results.recordings.filter((other) => `/${other}`.endsWith(`/${tail}`));
  return tails.find((tail) => findMatches(tail).length < 2) ?? path;
}

const renderSwatch = (colour) => html("span", { class: "swatch", style: `background:${colour}` });
const renderModelName = (name) => html("span", {}, renderSwatch(getColour(name)), renderName(name));
const renderLegend = (...notes) =>
  html("div", { class: "row muted" }, [...models.keys()].map(renderModelName), notes.map((note) => html("span", {}, note)));
const renderNote = (...content) => html("p", { class: "muted" }, content);
const renderGrid = (minimum, ...content) => html("div", { class: "grid", style: `--min-width:${minimum}px` }, content);
const renderFigure = (title, content, caption) =>
  html("figure", {}, html("h3", {}, title), content, html("figcaption", {}, caption));

function renderTable(columns, rows) {
  const renderRow = (tag) => (cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const element = html("table", {}, html("thead", {}, renderRow("th")(columns)), html("tbody", {}, rows.map(renderRow("td"))));
  return html("div", { class: "scroll" }, element);
}

/** Radio-style buttons. Calls `choose` with the selected index, initially too. */
function renderToggleGroup(labels, choose) {
  const press = (selected) => {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === selected));
    choose(selected);
  };
  const buttons = labels.map((label, index) => html("button", { onclick: () => press(index) }, label));
  press(0);
  return html("div", { class: "choices" }, buttons);
}

const selection = { model: models.keys().next().value, listeners: [] };

/** A block that is rendered again whenever the selected model changes. */
function renderOnSelection(draw) {
  const block = html("div");
  const redraw = () => block.replaceChildren(html("div", {}, draw(selection.model)));
  selection.listeners.push(redraw);
  redraw();
  return Object.assign(block, { redraw });
}
