// The area under an intensity, where no event comes between.

function simpson(f, a, b, fa = f(a), fm = f((a + b) / 2), fb = f(b), depth = 24) {
  const middle = (a + b) / 2;
  const left = f((a + middle) / 2);
  const right = f((middle + b) / 2);
  const coarse = ((b - a) * (fa + 4 * fm + fb)) / 6;
  const fine = ((b - a) * (fa + 4 * left + 2 * fm + 4 * right + fb)) / 12;
  if (!depth || !(Math.abs(fine - coarse) > 1e-6 * (1 + fine))) return fine + (fine - coarse) / 15;
  return (
    simpson(f, a, middle, fa, left, fm, depth - 1) + simpson(f, middle, b, fm, right, fb, depth - 1)
  );
}

/** Its pieces double in length from the last event, so that they step over no brief peak. */
export function areaBetween(run, type, from, to) {
  const rate = (time) => run.rate(type, time);
  let area = 0;
  for (let low = from; low < to;) {
    const length = Math.max(low - run.last, run.briefestWait, run.resolution);
    const high = Math.min(low + length, to);
    area += simpson(rate, low, high);
    low = high;
  }
  return area;
}

/** When the area from now reaches `needed`, by Newton steps that are kept before `until`. */
export function timeToReach(run, type, needed, until) {
  let low = run.now;
  let high = until;
  let time = low;
  let excess = -needed;
  for (let step = 0; step < 60 && Math.abs(excess) > 1e-9; step++) {
    const newton = time - excess / run.rate(type, time);
    const next = newton > low && newton < high ? newton : (low + high) / 2;
    if (next > time) excess += areaBetween(run, type, time, next);
    else excess -= areaBetween(run, type, next, time);
    time = next;
    if (excess < 0) low = time;
    else high = time;
  }
  return time;
}
