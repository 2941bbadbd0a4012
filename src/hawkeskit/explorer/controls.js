// The controls of the model and of its randomness.

import { byId, make } from "./dom.js";
import { LINKS } from "./links.js";
import { BY_JUMP } from "./model.js";
import { COLOURS, GREY } from "./plot.js";
import { Slider } from "./slider.js";
import { presetState, scaleRange, settings, typeNames } from "./state.js";

/** Returns a function for each slider that brings it up to date. */
function addSliders(state, update) {
  const { names, ranges } = settings;
  const addEntry = (parent, id, colour, key, k, name, fullName) => {
    const change = (value) => update({ [key]: state[key].with(k, value) });
    const slider = new Slider(byId(parent), id, colour, change);
    return () => slider.show(state[key][k], ranges[key][k], name, fullName);
  };
  const baselines = typeNames.map((label, i) =>
    addEntry(
      "baselines",
      `baseline-${i}`,
      COLOURS[i],
      "baseline",
      i,
      label,
      `Baseline of ${label}`,
    ),
  );
  const strengths = typeNames.flatMap((target, i) =>
    typeNames.map((source, j) => {
      const id = `${names.strength}-${i}-${j}`;
      const name = `${source} → ${i === j ? "itself" : target}`;
      const fullName = `${BY_JUMP ? "Jump" : "Branching"} from ${name.replace(" → ", " to ")}`;
      const k = i * typeNames.length + j;
      return addEntry("strengths", id, COLOURS[i], "strength", k, name, fullName);
    }),
  );
  const speed = new Slider(byId("timing"), names.speed, GREY, (value) => update({ speed: value }));
  const span = new Slider(byId("timing"), "end", GREY, (end) => update({ end, view: null }));
  const scale = new Slider(byId("link-setting"), "scale", GREY, (value) => {
    update({ scales: { ...state.scales, [state.link]: value } });
  });
  return [
    ...baselines,
    ...strengths,
    () => speed.show(state.speed, ranges.speed, BY_JUMP ? "Decay" : "Kernel's speed"),
    () => span.show(state.end, ranges.end, "Window"),
    () => {
      const { setting } = LINKS[state.link];
      scale.row.hidden = !setting;
      if (setting) scale.show(state.scales[state.link], scaleRange(state.link), setting);
    },
  ];
}

function showChoices(state, { link, signed }) {
  byId("link").value = link;
  byId("link").options[0].disabled = signed;
  byId("formula").textContent = LINKS[link].formula;
  byId("meaning").textContent = LINKS[link].meaning;
  for (const name of ["field", "area"]) byId(name).checked = state[name];
  for (const radio of document.getElementsByName("method")) {
    radio.checked = radio.value === state.method;
  }
  for (const element of document.querySelectorAll("[data-method]")) {
    element.hidden = element.dataset.method !== state.method;
  }
}

/** `update` takes changes to the state. Returns a function that shows the state in the controls. */
export function addControls(state, update) {
  const on = (element, event, changes) => {
    element.addEventListener(event, () => update(changes(element)));
  };
  for (const [textContent, preset] of Object.entries(settings.presets)) {
    on(make(byId("presets"), "button", { textContent }), "click", () => presetState(preset));
  }
  for (const radio of document.getElementsByName("method")) {
    on(radio, "change", ({ value }) => ({ method: value }));
  }
  for (const name of ["field", "area"]) {
    on(byId(name), "change", ({ checked }) => ({ [name]: checked }));
  }
  on(byId("link"), "change", ({ value }) => ({ link: value }));
  on(byId("redraw"), "click", () => ({ seed: state.seed + 1 }));
  byId("controls").addEventListener("submit", (event) => event.preventDefault());
  // Many pairs would bury the other controls.
  if (settings.labels.length > 3) byId("controls").append(byId("strengths"));
  const sliders = addSliders(state, update);
  return (model) => {
    for (const show of sliders) show();
    showChoices(state, model);
  };
}
