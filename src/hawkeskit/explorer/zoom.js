// The times in view: a pair within the window, or null for all of it.

import { clamp } from "./state.js";

// Of the window. The clock resolves little less.
const NARROWEST = 1e-9;
const ZOOM_FACTOR = 4;
const BURST_EVENTS = 5;

/** The view that comes closest to these times. */
export function viewOf([from, to], end) {
  const width = Math.max(to - from, NARROWEST * end);
  if (width >= end) return null;
  const start = clamp(from, 0, end - width);
  return [start, start + width];
}

const centreOf = ([from, to]) => (from + to) / 2;
const widthOf = ([from, to]) => to - from;
const around = (centre, width) => [centre - width / 2, centre + width / 2];
const shifted = (view, share) => view.map((time) => time + share * widthOf(view));

/** It closes in on an event, since the middle of the view may be empty. */
function zoomIn(view, times) {
  const distance = (time) => Math.abs(time - centreOf(view));
  const inView = times.filter((time) => distance(time) <= widthOf(view) / 2);
  const [nearest = centreOf(view)] = inView.sort((a, b) => distance(a) - distance(b));
  return around(nearest, widthOf(view) / ZOOM_FACTOR);
}

function tightestBurst(view, times) {
  const apart = Math.min(BURST_EVENTS, times.length) - 1;
  if (apart < 1) return view;
  const bursts = times.slice(apart).map((time, k) => [times[k], time]);
  const [tightest] = bursts.sort((a, b) => widthOf(a) - widthOf(b));
  return around(centreOf(tightest), 3 * widthOf(tightest));
}

/** By the id of its button: the times that each move leads to, from the view and the events'. */
export const MOVES = {
  earlier: (view) => shifted(view, -0.5),
  later: (view) => shifted(view, 0.5),
  "zoom-in": zoomIn,
  "zoom-out": (view) => around(centreOf(view), widthOf(view) * ZOOM_FACTOR),
  burst: tightestBurst,
  whole: () => [0, Infinity],
};
