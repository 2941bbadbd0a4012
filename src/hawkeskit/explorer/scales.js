// How a slider's position stands for a value.

import { clamp } from "./state.js";

// On a curved scale, one step changes a value by about this share.
const GROWTH = 0.05;

function curved({ low, high }, forward, back) {
  return {
    min: Math.floor(forward(low) / GROWTH),
    max: Math.ceil(forward(high) / GROWTH),
    step: 1,
    positionOf: (value) => forward(value) / GROWTH,
    valueAt: (position) => clamp(back(position * GROWTH), low, high),
  };
}

/** Logarithmic for positive ranges and above a `knee`, and otherwise linear. */
export function scaleOf(range) {
  const { low, high, knee } = range;
  if (low > 0) return curved(range, Math.log, Math.exp);
  if (knee) {
    const forward = (value) => Math.asinh(value / knee);
    return curved(range, forward, (x) => knee * Math.sinh(x));
  }
  const same = (value) => value;
  return { min: low, max: high, step: high / 100, positionOf: same, valueAt: same };
}
