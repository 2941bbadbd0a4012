// The controls, and the redraw that each of them causes.

import { eventsAsCsv, modelAsPython } from "./export.js";
import { Field } from "./field.js";
import { COLOURS, draw } from "./plot.js";
import { changeTime, spectralRadius, stationaryRates, thin } from "./process.js";
import { isSigned, presetState, readState, scaleRange, settings, writeState } from "./state.js";

const BUDGET = 3000;
const { labels, ranges } = settings;
const byId = (id) => document.getElementById(id);
const short = (value) => String(Number(value.toPrecision(3)));
const sliders = [];
const state = readState();
let fields = { seed: null };
let shown;
let saving;

function make(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** `place` gives the object and key that hold the value, its range, and the slider's name. */
function addSlider(parent, id, colour, logarithmic, place) {
  const row = make(byId(parent), "label", { className: "slider" });
  const [name, output] = [make(row, "span"), make(row, "output", { ariaHidden: "true" })];
  const input = make(row, "input", { type: "range", id });
  input.style.color = colour;
  input.addEventListener("input", () => {
    const [owner, key, [low, high]] = place();
    const value = input.valueAsNumber;
    owner[key] = Number(short(logarithmic ? low * (high / low) ** (value / 100) : value));
    redraw();
  });
  sliders.push(() => {
    const [owner, key, [low, high], text] = place();
    row.hidden = owner[key] === undefined;
    if (row.hidden) return;
    name.textContent = text;
    output.textContent = input.ariaValueText = short(owner[key]);
    const [min, max, step] = logarithmic ? [0, 100, 1] : [low, high, Number(short(high / 100))];
    const value = logarithmic
      ? (100 * Math.log(owner[key] / low)) / Math.log(high / low)
      : owner[key];
    Object.assign(input, { min, max, step, value });
  });
}

function expectedRates(radius, stopped) {
  if (state.link === "linear") return radius < 1 ? stationaryRates(state) : null;
  if (stopped) return null;
  const { events, end } = thin(state, fields.each, 50 * state.end, BUDGET / 2);
  return labels.map((_, i) => events.filter(({ type }) => type === i).length / end);
}

function notices(radius, stopped, cut) {
  const explodes = state.link === "linear" && radius >= 1;
  const unsure = state.link !== "sigmoid" && (radius >= 1 || (state.link === "exp" && radius > 0));
  return [
    explodes &&
      "This process explodes: each generation of events is at least as large as the last.",
    !explodes && unsure && (stopped ? "This process explodes." : "This process could explode."),
    stopped && `The run stops at time ${short(shown.end)}, after ${shown.events.length} events.`,
    cut && "Only the lowest of the field's points are shown. Shorten the window to see all.",
  ].filter(Boolean);
}

function showResults(cut) {
  const [radius, stopped] = [spectralRadius(state), shown.end < state.end];
  const expected = expectedRates(radius, stopped);
  byId("radius").textContent = short(radius);
  byId("rates").replaceChildren();
  for (const [i, label] of labels.entries()) {
    const count = shown.events.filter(({ type }) => type === i).length;
    const mean = expected ? short(expected[i]) : "none";
    const row = make(byId("rates"), "tr");
    for (const textContent of [label, count, short(count / shown.end), mean]) {
      make(row, "td", { textContent });
    }
  }
  byId("rates-note").textContent =
    state.link === "linear"
      ? "The radius is how much a cascade grows in each generation. Below 1, it dies out."
      : "The radius counts only the positive jumps. Expected rates are estimated from a longer run.";
  const said = notices(radius, stopped, cut).join(" ");
  Object.assign(byId("notice"), { textContent: said, hidden: !said });
  byId("plot").ariaLabel =
    `The intensity of each type over time, with ${shown.events.length} events`;
  byId("python").textContent = modelAsPython(state);
}

function showControls() {
  for (const update of sliders) update();
  byId("link").value = state.link;
  byId("link").options[0].disabled = isSigned(state);
  Object.assign(byId("field"), { checked: state.field, disabled: state.method !== "thinning" });
  for (const radio of document.getElementsByName("method")) {
    radio.checked = radio.value === state.method;
    byId(`why-${radio.value}`).hidden = !radio.checked;
  }
}

function redraw() {
  if (state.link === "linear" && isSigned(state)) state.link = "relu";
  if (fields.seed !== state.seed) {
    fields = { seed: state.seed, each: labels.map((_, type) => new Field(state.seed, type)) };
  }
  shown = (state.method === "thinning" ? thin : changeTime)(state, fields.each, state.end, BUDGET);
  const cut = draw(byId("plot"), state, shown, fields.each);
  showControls();
  showResults(cut);
  // Browsers limit how often the address may change.
  clearTimeout(saving);
  saving = setTimeout(() => writeState(state), 100);
}

function on(element, event, change) {
  element.addEventListener(event, () => {
    Object.assign(state, change(element));
    redraw();
  });
}

for (const [i, target] of labels.entries()) {
  addSlider("baselines", `baseline-${i}`, COLOURS[i], false, () => [
    state.baseline,
    i,
    ranges.baseline[i],
    target,
  ]);
  for (const [j, source] of labels.entries()) {
    const k = i * labels.length + j;
    const name = `${source} → ${i === j ? "itself" : target}`;
    addSlider("jumps", `jump-${i}-${j}`, COLOURS[i], false, () => [
      state.jump,
      k,
      ranges.jump[k],
      name,
    ]);
  }
}
addSlider("timing", "decay", "#5c6470", true, () => [state, "decay", ranges.decay, "Decay"]);
addSlider("timing", "end", "#5c6470", true, () => [state, "end", ranges.end, "Window"]);
addSlider("shape", "scale", "#5c6470", true, () => {
  return [
    state.scales,
    state.link,
    scaleRange(state.link),
    state.link === "sigmoid" ? "Ceiling" : "Scale",
  ];
});
for (const [textContent, preset] of Object.entries(settings.presets)) {
  on(make(byId("presets"), "button", { textContent }), "click", () => presetState(preset));
}
for (const radio of document.getElementsByName("method")) {
  on(radio, "change", () => ({ method: radio.value }));
}
on(byId("link"), "change", ({ value }) => ({ link: value }));
on(byId("field"), "change", ({ checked }) => ({ field: checked }));
on(byId("redraw"), "click", () => ({ seed: state.seed + 1 }));
on(window, "hashchange", readState);
byId("csv").addEventListener("click", () => {
  const href = `data:text/csv;charset=utf-8,${encodeURIComponent(eventsAsCsv(shown.events))}`;
  Object.assign(document.createElement("a"), { href, download: "events.csv" }).click();
});
byId("controls").addEventListener("submit", (event) => event.preventDefault());
document.body.style.setProperty("--types", labels.length);
redraw();
