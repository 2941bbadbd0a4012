// The long-run rates of a stable model that has no formula for them, from one long run.

import { sum } from "./model.js";
import { Run } from "./run.js";
import { thinning } from "./simulate.js";

const LONG_RUN = { events: 100_000, work: 4e8 };
const WORK_OF_A_SLICE = 4e6;
const BATCHES = 20;
// Student's 97.5% point for that many batches.
const STANDARD_ERRORS = 2.09;
// A type with this many events and so wide a margin, as a share of its mean, has not settled.
const UNSETTLED = { events: 1000, margin: 0.2 };

/** Readers of fresh points, which are far quicker than a field's. Always the same ones. */
function freshReaders(count) {
  let counter = 0;
  const random = () => {
    counter = (counter + 0x9e3779b9) | 0;
    let bits = Math.imul(counter ^ (counter >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return (((bits ^ (bits >>> 15)) >>> 0) + 0.5) / 2 ** 32;
  };
  return Array(count).fill((time, bound) => ({
    time: time - Math.log(random()) / bound,
    height: bound * random(),
  }));
}

/** The delay within which nine tenths of all effects have come. */
function reachOf(model) {
  const parts = model.components.flat().map(({ rate, stages, amounts }) => ({
    delay: stages / rate,
    size: sum(amounts.map(Math.abs)),
  }));
  let left = 0.9 * sum(parts.map(({ size }) => size));
  for (const { delay, size } of parts.toSorted((a, b) => a.delay - b.delay)) {
    left -= size;
    if (left <= 0) return delay;
  }
}

/** The mean of the batches' rates, and its 95% margin. An extra first batch warms the run up. */
function batchMean(events, type, length) {
  const counts = Array(BATCHES + 1).fill(0);
  for (const event of events) {
    if (event.type === type) counts[Math.min(Math.floor(event.time / length), BATCHES)] += 1;
  }
  const rates = counts.slice(1).map((count) => count / length);
  const mean = sum(rates) / BATCHES;
  const variance = sum(rates.map((rate) => (rate - mean) ** 2)) / (BATCHES - 1);
  // With no events seen, the rule of three gives the margin.
  const margin = mean ? STANDARD_ERRORS * Math.sqrt(variance / BATCHES) : 3 / (BATCHES * length);
  return { mean, margin };
}

/**
 * Works in slices, so that the page stays alive, until the signal aborts it. Gives null if the run
 * is too short for its batches to be independent, or for its rates to settle.
 */
export async function estimateRates(model, radius, signal) {
  const reach = reachOf(model);
  const run = new Run(model, 1e9 * reach);
  const step = thinning(run, freshReaders(model.baseline.length));
  let stop = "work";
  while (stop === "work" && run.work < LONG_RUN.work) {
    await new Promise((resume) => setTimeout(resume));
    if (signal.aborted) return null;
    stop = run.proceed(step, { events: LONG_RUN.events, work: run.work + WORK_OF_A_SLICE });
  }
  const length = run.now / (BATCHES + 1);
  // Cascades last longer near the critical radius, unless a ceiling cuts them short.
  const memory = radius < 1 && model.link !== "sigmoid" ? reach / (1 - radius) : reach;
  if (length < 3 * memory) return null;
  const estimates = model.baseline.map((_, type) => batchMean(run.events, type, length));
  const drifts = ({ mean, margin }) =>
    mean * run.now > UNSETTLED.events && margin > UNSETTLED.margin * mean;
  return estimates.some(drifts) ? null : estimates;
}
