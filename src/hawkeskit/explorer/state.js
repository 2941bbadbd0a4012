// What the page shows, as one plain object that is kept in the URL.

export const settings = JSON.parse(document.getElementById("settings").textContent);

export const scaleRange = (link) => [settings.scales[link] / 10, settings.scales[link] * 10];
export const isSigned = (state) => [...state.baseline, ...state.jump].some((value) => value < 0);

export function presetState(preset) {
  return structuredClone({ scales: settings.scales, ...preset });
}

/** The first preset, overlaid with whatever in the URL is valid. */
export function readState() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const state = presetState(Object.values(settings.presets)[0]);
  const number = (text, [low, high], fallback) => {
    const value = Number.parseFloat(text);
    return Number.isNaN(value) ? fallback : Math.min(Math.max(value, low), high);
  };
  for (const name of ["baseline", "jump"]) {
    const texts = (saved.get(name) ?? "").split(",");
    state[name] = state[name].map((value, k) => number(texts[k], settings.ranges[name][k], value));
  }
  for (const name of ["decay", "end"]) {
    state[name] = number(saved.get(name), settings.ranges[name], state[name]);
  }
  const link = saved.get("link");
  if (["linear", "relu", ...Object.keys(settings.scales)].includes(link)) state.link = link;
  if (state.link in state.scales) {
    const scale = state.scales[state.link];
    state.scales[state.link] = number(saved.get("scale"), scaleRange(state.link), scale);
  }
  state.seed = Math.floor(number(saved.get("seed"), [0, 2 ** 32], 1));
  state.method = saved.get("method") === "time-change" ? "time-change" : "thinning";
  state.field = saved.get("field") === "true";
  return state;
}

export function writeState(state) {
  const { scales, ...saved } = state;
  if (state.link in scales) saved.scale = scales[state.link];
  const pairs = Object.entries(saved).map(([name, value]) => `${name}=${value}`);
  // Inside a notebook the page has no address of its own.
  if (location.protocol !== "about:") {
    history.replaceState(null, "", `#${pairs.join("&").replaceAll("+", "%2B")}`);
  }
}
