// What past events add to one type's drive, as a sum of Erlang densities.

/** A component has faded to nothing after this many of its stages' mean waits. */
const fadedAfter = (stages) => 80 + 3 * stages;

/** The greatest value of x^m exp(-x) / m!, which it has at x = m. */
function peakOf(m) {
  let peak = Math.exp(-m);
  for (let k = 1; k <= m; k++) peak *= m / k;
  return peak;
}

/** Waits count from the last event. `pending[m]` is the amount that has m + 1 stages to go. */
export class Drive {
  constructor(components) {
    this.components = components.map(({ rate, stages, amounts }) => ({
      rate,
      stages,
      amounts,
      pending: new Float64Array(stages),
      peaks: Float64Array.from({ length: stages }, (_, m) => peakOf(m)),
    }));
    // About the number of multiplications in one evaluation.
    this.cost = components.reduce((total, { stages }) => total + stages + 4, 10);
  }

  at(wait) {
    let total = 0;
    for (const { rate, stages, pending } of this.components) {
      const x = rate * wait;
      if (x > fadedAfter(stages)) continue;
      let density = rate * Math.exp(-x);
      for (let m = 0; m < stages; m++) {
        total += pending[m] * density;
        density *= x / (m + 1);
      }
    }
    return total;
  }

  /** A bound between two waits. Each density has one peak, so it is lowest at an end. */
  most(from, to) {
    let total = 0;
    for (const { rate, stages, pending, peaks } of this.components) {
      const early = rate * from;
      const late = rate * to;
      if (early > fadedAfter(stages)) continue;
      let first = Math.exp(-early);
      let last = Math.exp(-late);
      for (let m = 0; m < stages; m++) {
        const highest = early < m && m < late ? peaks[m] : Math.max(first, last);
        total += rate * pending[m] * (pending[m] > 0 ? highest : Math.min(first, last));
        first *= early / (m + 1);
        last *= late / (m + 1);
      }
    }
    return total;
  }

  /** Takes in an event of the source, this long after the last one. */
  add(source, wait) {
    for (const { rate, stages, amounts, pending } of this.components) {
      const x = rate * wait;
      const unmoved = Math.exp(-x);
      for (let m = 0; m < stages; m++) {
        let amount = 0;
        let chance = unmoved;
        for (let passed = 0; m + passed < stages; passed++) {
          amount += pending[m + passed] * chance;
          chance *= x / (passed + 1);
        }
        pending[m] = amount;
      }
      pending[stages - 1] += amounts[source];
    }
  }
}
