// The card with the spectral radius and each type's rates.

import { byId, make, short } from "./dom.js";
import { estimateRates } from "./estimate.js";
import { settings } from "./state.js";

let estimating = new AbortController();

function exactText(rate) {
  if (rate === null) return "unknown";
  return rate === Infinity ? "unbounded" : short(rate);
}

/** With no more digits than the margin bears. */
function estimateText({ mean, margin }) {
  if (!mean) return `under ${short(margin, 1)}`;
  const order = (value) => Math.floor(Math.log10(value));
  const shown = Number(Math.max(margin, mean / 1000).toPrecision(1));
  const digits = Math.max(order(mean) - order(shown) + 1, 1);
  return `${short(mean, digits)} ± ${short(shown, 1)}`;
}

function radiusNote({ link, signed }) {
  if (link === "sigmoid") return "Under a ceiling, the process is stable at any radius.";
  if (link === "exp") return "Under this link, any loop of excitation can explode.";
  if (signed) return "The radius counts only excitation. Below 1, that proves stability.";
  return "The radius is how much a cascade grows in each generation. Below 1, it dies out.";
}

function showRates({ events, end }, expected) {
  byId("rates").replaceChildren();
  for (const [i, label] of settings.labels.entries()) {
    const count = events.filter(({ type }) => type === i).length;
    const row = make(byId("rates"), "tr");
    for (const textContent of [label, count, end ? short(count / end) : "none", expected[i]]) {
      make(row, "td", { textContent });
    }
  }
}

export async function showResults({ model, result, stability }) {
  const { radius, rates, stable } = stability;
  const show = (expected, note, busy = false) => {
    showRates(result, expected);
    byId("rates").ariaBusy = busy;
    byId("rates-note").textContent = `${radiusNote(model)} ${note}`;
  };
  estimating.abort();
  estimating = new AbortController();
  const { signal } = estimating;
  byId("radius").textContent = short(radius);
  const exact = rates.map(exactText);
  if (!rates.includes(null)) return show(exact, "");
  if (!stable) return show(exact, "A process that can explode may have no long-run rate.");
  const method = "Expected rates are from one long run, with 95% margins.";
  show(Array(rates.length).fill("…"), method, true);
  const estimates = await estimateRates(model, radius, signal);
  if (signal.aborted) return;
  if (estimates) show(estimates.map(estimateText), method);
  else show(exact, "Its rates do not settle in the longest run that the page can make.");
}
