// The worst cases, and the replay.

const FOLLOW_RADIUS = 6;

const formatTime = (example, scene) => `${formatFixed(scene.stamp - example.start, 1)} s in` + (example.start > 1 ? ` (stamp ${formatFixed(scene.stamp, 1)})` : "");

function renderCase(example) {
  const [scene] = example.scenes;
  const [person, ...neighbours] = scene.people;
  const view = createTopView(getExtent(person), example.place, 260, 220);
  view.layer.append(
    ...neighbours.map((other) => renderPerson(view, other, { faint: true })),
    ...(scene.robot ? [renderRobot(view, scene.robot)] : []),
    renderPerson(view, person, { compared: true }));
  const formatError = (name) => formatFixed(person.forecasts.find((forecast) => forecast.model === name)?.ade);
  return html("figure", {}, view.element,
    html("figcaption", {},
      html("b", {}, `ADE ${formatError(selection.model)} m`), ` (baseline ${formatError(data.reference)} m)`, html("br"),
      "id ", html("bdi", {}, person.id), person.label && [", ", html("bdi", {}, person.label)], html("br"),
      data.results.recordings.length > 1 && [html("bdi", {}, abbreviateRecording(example.recording)), ", "], formatTime(example, scene)));
}

const renderWorstCasesSection = () => renderOnSelection((name) => [
  renderNote(renderModelName(name), ": the windows with the largest ADE, one a track, excluding first detections. A true path that no walker could take points to the tracker."),
  renderGrid(240, (Object.hasOwn(data.cases, name) ? data.cases[name] : []).map(renderCase)),
  renderPathLegend(),
]);

function renderReplaySection() {
  if (!data.clips.length) return renderNote("Nobody was in view.");
  let clip, allPositions, followed, timer;
  const stage = html("div");
  const clock = html("output", { class: "muted" });
  const slider = html("input", { type: "range", min: 0, value: 0, "aria-label": "Time", oninput: () => draw() });
  const compared = html("input", { type: "checkbox", onchange: () => draw() });
  const speed = html("select", { "aria-label": "Speed" }, [1, 2, 4].map((value) => html("option", { value }, `${value}×`)));
  const play = html("button", { onclick: () => (timer ? pause() : advance()) }, "Play");

  function draw() {
    const scene = clip.scenes[slider.valueAsNumber];
    const centre = scene.people.find((person) => person.id === followed)?.at;
    const around = centre && [-1, 1].map((side) => centre.map((value) => value + side * FOLLOW_RADIUS));
    const view = createTopView(around ?? allPositions, clip.place, 1080, 600);
    for (const person of scene.people) {
      const selected = person.id === followed;
      const drawn = renderPerson(view, person, {
        compared: compared.checked || selected,
        faint: centre && !selected,
        captioned: scene.people.length <= MAX_CAPTIONS,
      });
      // Not a click: while playing, the element is gone before the button comes up.
      drawn.addEventListener("pointerdown", () => { followed = selected ? undefined : person.id; draw(); });
      view.layer.append(drawn);
    }
    if (scene.robot) view.layer.append(renderRobot(view, scene.robot));
    stage.replaceChildren(view.element);
    clock.textContent = `${formatTime(clip, scene)}, ${formatCount(scene.people.length)} in view`;
  }

  function advance() {
    const at = (slider.valueAsNumber + 1) % clip.scenes.length;
    slider.value = at;
    draw();
    const next = clip.scenes[at + 1];
    if (!next) return pause();
    play.textContent = "Pause";
    timer = setTimeout(advance, (1000 * Math.min(next.stamp - clip.scenes[at].stamp, 1)) / speed.value);
  }

  function pause() {
    timer = clearTimeout(timer);
    play.textContent = "Play";
  }

  const source = html("bdi", { class: "muted" });
  const clips = renderToggleGroup(data.clips.map(({ titles }) => titles.join(" · ")), (index) => {
    pause();
    [clip, followed] = [data.clips[index], undefined];
    allPositions = clip.scenes.flatMap((scene) => scene.people.map((person) => person.at));
    slider.max = clip.scenes.length - 1;
    slider.value = Math.floor(slider.max / 2);
    source.textContent = clip.recording;
    draw();
  });
  selection.listeners.push(draw);
  return [
    renderNote("Short clips of the recordings. Click a person to follow them with every model, and again to let go."),
    html("div", { class: "row" }, clips, source),
    stage,
    html("div", { class: "row" }, play, speed, slider, clock, html("label", {}, compared, " all models")),
    renderPathLegend(),
  ];
}
