// The intensities and their areas over the times in view, found by replaying a run's events.

import { areaBetween } from "./area.js";
import { Run } from "./run.js";
import { MAX_EVENTS } from "./simulate.js";

const CURVE_POINTS = 700;

/** Notes the run's state at each of the times `x`. `counts` are of each type's events so far. */
class Tracer {
  constructor(model, withAreas) {
    this.run = new Run(model, Infinity);
    this.withAreas = withAreas;
    this.counts = model.baseline.map(() => 0);
    this.areas = model.baseline.map(() => 0);
    this.x = [];
    this.curves = model.baseline.map(() => ({ rates: [], areas: [], counts: [] }));
  }

  fire({ time, type, areas }) {
    this.run.now = time;
    this.run.fire(type);
    this.counts[type] += 1;
    if (this.withAreas) this.areas = [...areas];
  }

  mark(time) {
    const { run } = this;
    for (const [type, { rates, areas, counts }] of this.curves.entries()) {
      if (this.withAreas) this.areas[type] += areaBetween(run, type, run.now, time);
      rates.push(run.rate(type, time));
      areas.push(this.areas[type]);
      counts.push(this.counts[type]);
    }
    run.now = time;
    this.x.push(time);
  }

  /** Steps grow from the last event, since a kernel changes fastest there. */
  markUntil(time, shortest, longest) {
    const { run } = this;
    while (run.now < time) {
      const wanted = Math.max(run.now - run.last, run.briefestWait, shortest) / 2;
      const step = Math.max(Math.min(wanted, longest), run.resolution);
      this.mark(Math.min(run.now + step, time));
    }
  }
}

/** Each event has two points, so that jumps are vertical. */
export function curvesIn([from, to], model, { events, end }, withAreas) {
  const tracer = new Tracer(model, withAreas);
  if (from >= end) return tracer;
  const inView = events.filter(({ time }) => from <= time && time <= to);
  const longest = (to - from) / CURVE_POINTS;
  // The more events there are, the less detail can be seen of each.
  const shortest = longest * Math.max(inView.length / MAX_EVENTS, 0.03) ** 2;
  for (const event of events) if (event.time < from) tracer.fire(event);
  tracer.mark(from);
  for (const event of inView) {
    tracer.markUntil(event.time, shortest, longest);
    tracer.fire(event);
    tracer.mark(event.time);
  }
  tracer.markUntil(Math.min(to, end), shortest, longest);
  return tracer;
}

/** Each threshold in view, as a level line over the wait that it sets. */
export function thresholdsIn([from, to], field, times, end) {
  const edges = [0, ...times, end];
  const line = { x: [], y: [] };
  for (let k = 0; k <= times.length; k++) {
    if (edges[k + 1] < from || edges[k] > to) continue;
    line.x.push(Math.max(edges[k], from), Math.min(edges[k + 1], to), null);
    line.y.push(field.threshold(k), field.threshold(k), null);
  }
  return line;
}
