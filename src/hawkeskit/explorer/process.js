// The mathematics: links, the two exact simulations, and the long-run figures.

const LINKS = {
  linear: (drive) => drive,
  relu: (drive) => Math.max(drive, 0),
  softplus: (drive, scale) =>
    Math.max(drive, 0) + scale * Math.log1p(Math.exp(-Math.abs(drive) / scale)),
  exp: (drive, scale) => scale * Math.exp(drive / scale),
  sigmoid: (drive, scale) => scale / (1 + Math.exp(2 - (4 * drive) / scale)),
};

/** The process part way through a run. The past is one fading height for each type. */
export class Run {
  constructor(state) {
    this.state = state;
    this.now = 0;
    this.heights = state.baseline.map(() => 0);
    this.events = [];
    this.link = (drive) => LINKS[state.link](drive, state.scales[state.link]);
  }

  rate(type, wait = 0) {
    const height = this.heights[type] * Math.exp(-this.state.decay * wait);
    return this.link(this.state.baseline[type] + height);
  }

  bound(type) {
    return this.link(this.state.baseline[type] + Math.max(this.heights[type], 0));
  }

  advance(time) {
    const factor = Math.exp(-this.state.decay * (time - this.now));
    this.heights = this.heights.map((height) => height * factor);
    this.now = time;
  }

  fire(type) {
    const count = this.heights.length;
    this.heights = this.heights.map((height, i) => height + this.state.jump[i * count + type]);
    this.events.push({ time: this.now, type });
  }

  /** Whether the run can go on: it is within its budget, and its clock still resolves events. */
  alive(budget) {
    return (
      this.events.length < budget && this.heights.every((_, i) => this.bound(i) * this.now < 1e11)
    );
  }
}

export function thin(state, fields, end, budget) {
  const run = new Run(state);
  const readers = fields.map((field) => field.reader());
  while (run.alive(budget)) {
    const points = readers.map((next, type) => next(run.now, run.bound(type)));
    const type = points.reduce((best, point, i) => (point.time < points[best].time ? i : best), 0);
    if (points[type].time > end) return { events: run.events, end };
    run.advance(points[type].time);
    if (points[type].height < run.rate(type)) run.fire(type);
  }
  return { events: run.events, end: run.now };
}

/** Adaptive Simpson. Between events an intensity is monotone, so its ends hide nothing. */
function area(f, a, b, fa = f(a), fm = f((a + b) / 2), fb = f(b), depth = 40) {
  const middle = (a + b) / 2;
  const [left, right] = [f((a + middle) / 2), f((middle + b) / 2)];
  const coarse = ((b - a) * (fa + 4 * fm + fb)) / 6;
  const fine = ((b - a) * (fa + 4 * left + 2 * fm + 4 * right + fb)) / 12;
  if (!depth || !(Math.abs(fine - coarse) > 1e-6 * (1 + fine))) return fine + (fine - coarse) / 15;
  return area(f, a, middle, fa, left, fm, depth - 1) + area(f, middle, b, fm, right, fb, depth - 1);
}

/** The wait until the area under f reaches `needed`, by Newton steps kept inside a bracket. */
function waitFor(f, needed, limit) {
  let [low, high, wait, reached] = [0, Infinity, 0, 0];
  for (let step = 0; step < 80 && Math.abs(reached - needed) > 1e-9; step++) {
    let next = Math.min(wait + (needed - reached) / f(wait), limit);
    if (!(next > low && next < high)) next = (low + high) / 2;
    reached += area(f, wait, next);
    wait = next;
    if (reached < needed && wait === limit) return Infinity;
    [low, high] = reached < needed ? [wait, high] : [low, wait];
  }
  return wait;
}

export function changeTime(state, fields, end, budget) {
  const run = new Run(state);
  const counts = fields.map(() => 0);
  const needed = fields.map((field) => field.threshold(0));
  const rates = fields.map((_, i) => (wait) => run.rate(i, wait));
  while (run.alive(budget)) {
    const waits = rates.map((rate, i) => waitFor(rate, needed[i], end - run.now));
    const wait = Math.min(...waits);
    const type = waits.indexOf(wait);
    if (wait === Infinity) return { events: run.events, end };
    for (const [i, rate] of rates.entries()) needed[i] -= area(rate, 0, wait);
    needed[type] = fields[type].threshold(++counts[type]);
    run.advance(run.now + wait);
    run.fire(type);
  }
  return { events: run.events, end: run.now };
}

function positiveBranching(state) {
  const count = state.baseline.length;
  const row = (i) => state.jump.slice(i * count, (i + 1) * count);
  return state.baseline.map((_, i) => row(i).map((jump) => Math.max(jump, 0) / state.decay));
}

const apply = (matrix, x) => matrix.map((row) => row.reduce((sum, a, j) => sum + a * x[j], 0));
const square = (m) =>
  m.map((row) => row.map((_, j) => row.reduce((s, a, k) => s + a * m[k][j], 0)));

/** The growth of the matrix's powers, found by repeated squaring. */
export function spectralRadius(state) {
  let [matrix, radius] = [positiveBranching(state), 1];
  for (let k = 0; k < 50; k++) {
    const largest = Math.max(...matrix.flat());
    if (largest === 0) return 0;
    radius *= largest ** (2 ** -k);
    matrix = square(matrix.map((row) => row.map((a) => a / largest)));
  }
  return Number(radius.toPrecision(12));
}

/** For a stable linear model: the baselines with all generations of their descendants. */
export function stationaryRates(state) {
  let [matrix, rates] = [positiveBranching(state), state.baseline];
  for (let k = 0; k < 50; k++) {
    const more = apply(matrix, rates);
    rates = rates.map((rate, i) => rate + more[i]);
    matrix = square(matrix);
  }
  return rates;
}
