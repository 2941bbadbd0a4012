// The two exact simulations: thinning and time change.

import { areaBetween, timeToReach } from "./area.js";
import { Run } from "./run.js";

export const MAX_EVENTS = 3000;
// Work is counted, not timed, so that a URL gives the same picture on any machine.
const MAX_WORK = 6e7;
const WORK_OF_A_POINT = 200;

const indexOfLeast = (values) => values.indexOf(Math.min(...values));

/** A step of thinning. Each reader gives its type's next point under a bound. */
export function thinning(run, readers) {
  return ({ bounds, until }) => {
    const points = readers.map((next, type) => next(run.now, bounds[type]));
    const type = indexOfLeast(points.map(({ time }) => time));
    const { time, height } = points[type];
    run.work += WORK_OF_A_POINT * points.length;
    run.now = Math.min(time, until);
    if (time <= until && height < run.rate(type)) run.fire(type, { height });
  };
}

/** A step of time change. `areas` are those since each type's last event. */
function timeChange(run, fields) {
  const counts = fields.map(() => 0);
  const thresholds = fields.map((field) => field.threshold(0));
  let areas = fields.map(() => 0);
  const areasAt = (time) => areas.map((area, i) => area + areaBetween(run, i, run.now, time));
  return ({ until }) => {
    const reached = areasAt(until);
    const times = thresholds.map((threshold, i) =>
      reached[i] < threshold ? Infinity : timeToReach(run, i, threshold - areas[i], until),
    );
    const type = indexOfLeast(times);
    if (times[type] === Infinity) {
      areas = reached;
      run.now = until;
      return;
    }
    areas = areasAt(times[type]).with(type, 0);
    counts[type] += 1;
    thresholds[type] = fields[type].threshold(counts[type]);
    run.now = times[type];
    run.fire(type, { areas });
  };
}

/** A number between these two, near the higher, with few digits. */
function roundBelow(high, low) {
  for (let digits = 3; digits < 17; digits++) {
    const unit = 10 ** (Math.floor(Math.log10(high)) + 1 - digits);
    const value = Number((high - unit / 2).toPrecision(digits));
    if (low < value && value < high) return value;
  }
  return low;
}

/** The events up to `end`, which comes before the window's if there is a reason to `stop`. */
export function simulate(model, fields, { method, end }) {
  const run = new Run(model, end);
  const readers = fields.map((field) => field.reader());
  const step = method === "thinning" ? thinning(run, readers) : timeChange(run, fields);
  const stop = run.proceed(step, { events: MAX_EVENTS, work: MAX_WORK });
  if (!stop) return { events: run.events, end, stop };
  // It ends before the event that stopped it, so that Python can run as far.
  const events = run.events.filter(({ time }) => time < run.now);
  return { events, end: roundBelow(run.now, events.at(-1)?.time ?? 0), stop };
}
