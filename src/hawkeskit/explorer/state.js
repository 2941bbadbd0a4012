// What the reader has chosen, as one plain object that is kept in the URL.

import { LINKS } from "./links.js";

export const settings = JSON.parse(document.getElementById("settings").textContent);

/** A bare number would be taken for a tick or a value. */
export const typeNames = settings.labels.map((label) =>
  typeof label === "number" ? `Type ${label}` : label,
);

// A typed value may lie this many times beyond its slider's range.
const BEYOND = 1000;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function scaleRange(link) {
  return { low: settings.scales[link] / 10, high: settings.scales[link] * 10 };
}

/** Whatever may be zero may be negative too, under a link. */
export function limitsOf({ low, high }) {
  return { low: low > 0 ? low / BEYOND : -high * BEYOND, high: high * BEYOND };
}

export function presetState(preset) {
  return structuredClone({ scales: settings.scales, view: null, ...preset });
}

function readNumber(text, { low, high }, fallback) {
  const value = Number.parseFloat(text);
  return Number.isNaN(value) ? fallback : clamp(value, low, high);
}

/** In the URL, the strength and the speed go by the names that their sliders have. */
const urlName = (name) => settings.names[name] ?? name;

/** The first preset, overlaid with whatever in the URL is valid. */
export function readState() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const texts = (name) => (saved.get(urlName(name)) ?? "").split(",");
  const state = presetState(Object.values(settings.presets)[0]);
  for (const name of ["baseline", "strength"]) {
    const limits = settings.ranges[name].map(limitsOf);
    state[name] = state[name].map((value, k) => readNumber(texts(name)[k], limits[k], value));
  }
  for (const name of ["speed", "end"]) {
    state[name] = readNumber(texts(name)[0], limitsOf(settings.ranges[name]), state[name]);
  }
  if (Object.hasOwn(LINKS, saved.get("link"))) state.link = saved.get("link");
  if (state.link in state.scales) {
    const limits = limitsOf(scaleRange(state.link));
    state.scales[state.link] = readNumber(saved.get("scale"), limits, state.scales[state.link]);
  }
  const [from, to] = texts("view").map((text) => readNumber(text, { low: 0, high: state.end }));
  if (from < to) state.view = [from, to];
  state.seed = Math.floor(readNumber(saved.get("seed"), { low: 0, high: 2 ** 32 }, 1));
  state.method = saved.get("method") === "time-change" ? "time-change" : "thinning";
  state.field = saved.get("field") === "true";
  state.area = saved.get("area") !== "false";
  return state;
}

export function writeState(state) {
  const { scales, ...rest } = state;
  const saved = Object.entries({ ...rest, scale: scales[state.link] });
  const given = saved.filter(([, value]) => value !== undefined && value !== null);
  const pairs = given.map(([name, value]) => `${urlName(name)}=${value}`);
  // Inside a notebook the page has no address of its own.
  if (location.protocol !== "about:") {
    history.replaceState(null, "", `#${pairs.join("&").replaceAll("+", "%2B")}`);
  }
}
