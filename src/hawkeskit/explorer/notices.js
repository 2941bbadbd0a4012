// The line under the plot, which says what the picture alone does not.

import { byId, short } from "./dom.js";
import { MAX_EVENTS } from "./simulate.js";

function stabilityNotice({ link }, { stable, explodes, linear }) {
  if (explodes) return `This process explodes${link === "exp" ? " sooner or later" : ""}.`;
  return !stable && !linear && "This process may or may not explode.";
}

function stopNotice({ end, stop }, { stable }) {
  const cause = {
    events: `the page draws at most ${MAX_EVENTS.toLocaleString("en")} events`,
    work: "it is too much work for the page",
    runaway: "the intensity is too high to follow",
  }[stop];
  const opening = stable ? "The process is stable, but the run" : "The run";
  return stop && `${opening} stops at time ${short(end)}: ${cause}.`;
}

function hint({ method, area }) {
  if (method === "time-change" && area) {
    return (
      "Each shaded patch has the area of one threshold. Beneath it, that area grows until it " +
      "meets the black threshold, and an event comes."
    );
  }
  return "Drag across the plot to zoom, and along the time axis to pan.";
}

export function showNotices(state, { model, result, stability }, hidden) {
  const notices = [
    model.link !== state.link && "The link is ReLU while any value is negative.",
    stabilityNotice(model, stability),
    stopNotice(result, stability),
    hidden.peaks && "The highest peaks go off the top.",
    hidden.points && "Zoom in for the field's higher points.",
  ];
  const said = notices.filter(Boolean).join(" ");
  // A screen reader repeats the notice whenever it is set.
  if (byId("notice").textContent !== said) byId("notice").textContent = said;
  byId("notice").classList.toggle("alarm", stability.explodes);
  Object.assign(byId("hint"), { textContent: hint(state), hidden: Boolean(said) });
}
