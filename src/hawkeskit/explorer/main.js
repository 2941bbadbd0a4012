// The page's start, and what follows each change.

import { addControls } from "./controls.js";
import { byId, make } from "./dom.js";
import { eventsAsCsv, modelAsPython } from "./export.js";
import { fieldsOf } from "./field.js";
import { modelOf } from "./model.js";
import { showNotices } from "./notices.js";
import { addNames, draw } from "./plot.js";
import { showResults } from "./results.js";
import { simulate } from "./simulate.js";
import { stabilityOf } from "./stability.js";
import { readState, settings, writeState } from "./state.js";
import { MOVES, viewOf } from "./zoom.js";

const state = readState();
const showControls = addControls(state, update);
let scene;
let saving;

const timesInView = () => (state.view && viewOf(state.view, state.end)) ?? [0, state.end];
const currentFields = () => fieldsOf(state.seed, settings.labels.length);

function showPicture() {
  const hidden = draw(state, timesInView(), { ...scene, fields: currentFields() });
  showNotices(state, scene, hidden);
  // Browsers limit how often the address may change.
  clearTimeout(saving);
  saving = setTimeout(() => writeState(state), 100);
}

function update(changes) {
  Object.assign(state, changes);
  const model = modelOf(state);
  const result = simulate(model, currentFields(), state);
  scene = { model, result, stability: stabilityOf(model) };
  showPicture();
  showControls(model);
  showResults(scene);
  byId("python").textContent = modelAsPython(state, scene);
}

function lookAt(times) {
  state.view = viewOf(times, state.end);
  showPicture();
}

function addZoom() {
  for (const [id, move] of Object.entries(MOVES)) {
    byId(id).addEventListener("click", () => {
      const times = scene.result.events.map(({ time }) => time);
      lookAt(move(timesInView(), times));
    });
  }
  const plot = byId("plot");
  plot.on("plotly_relayout", () => lookAt(plot.layout.xaxis.range));
  plot.on("plotly_doubleclick", () => lookAt(MOVES.whole()));
  new ResizeObserver(() => {
    const { width, height } = plot.layout;
    if (width !== plot.clientWidth || height !== plot.clientHeight) showPicture();
  }).observe(plot);
}

function describeModel() {
  document.body.style.setProperty("--types", settings.labels.length);
  for (const element of document.querySelectorAll("[data-strength]")) {
    element.hidden = element.dataset.strength !== settings.names.strength;
  }
  byId("simplified").hidden = !settings.notes.length;
  for (const textContent of settings.notes) make(byId("notes"), "li", { textContent });
  addNames();
}

function download() {
  const text = eventsAsCsv(scene.result.events);
  const href = `data:text/csv;charset=utf-8,${encodeURIComponent(text)}`;
  Object.assign(document.createElement("a"), { href, download: "events.csv" }).click();
}

describeModel();
update({});
addZoom();
byId("csv").addEventListener("click", download);
window.addEventListener("hashchange", () => update(readState()));
