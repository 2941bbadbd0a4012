// What the parameters alone say about the long run.

import { sum } from "./model.js";
import { settings } from "./state.js";

// An entry of zero passes nothing on, even from an amount that has overflowed.
const dot = (row, column) => sum(row.map((a, k) => (a && column[k] ? a * column[k] : 0)));

function square(matrix) {
  const columns = matrix.map((_, j) => matrix.map((row) => row[j]));
  return matrix.map((row) => columns.map((column) => dot(row, column)));
}

/** The growth of the matrix's powers, found by repeated squaring. */
function spectralRadius(matrix) {
  let power = matrix;
  let radius = 1;
  for (let k = 0; k < 50; k++) {
    const largest = Math.max(...power.flat());
    if (largest === 0) return 0;
    radius *= largest ** (2 ** -k);
    power = square(power.map((row) => row.map((a) => a / largest)));
  }
  return Number(radius.toPrecision(12));
}

/** The background with all generations of its descendants, which may be infinitely many. */
function withDescendants(background, matrix) {
  let power = matrix;
  let rates = background;
  let earlier;
  for (let k = 0; k < 45; k++) {
    earlier = rates;
    rates = power.map((row, i) => earlier[i] + dot(row, earlier));
    power = square(power);
  }
  return rates.map((rate, i) => (rate > 1.001 * earlier[i] ? Infinity : rate));
}

/** Which types are sure to grow without bound, through types that nothing holds back. */
function unboundedTypes({ baseline, excitation, inhibition, link, rate }) {
  const steep = link === "exp";
  const free = baseline.map((value, i) => (steep || value >= 0) && !inhibition[i].some(Boolean));
  // Under the exp link, any loop of excitation is enough.
  const gain = (mass) => (steep ? Math.sign(mass) : mass);
  const matrix = excitation.map((row, i) => row.map((mass) => (free[i] ? gain(mass) : 0)));
  const background = baseline.map((value, i) => (free[i] ? Math.sign(rate(value)) : 0));
  return withDescendants(background, matrix).map((total) => total === Infinity);
}

/**
 * `stable` and `explodes` are true only where that is sure. `rates` has a number where one is
 * exact, Infinity where there is none, and otherwise null.
 */
export function stabilityOf(model) {
  const { baseline, excitation, link, signed } = model;
  const radius = spectralRadius(excitation);
  const growth = { sigmoid: 0, exp: Infinity }[link] ?? settings.kernel.totalMass;
  const stable = radius === 0 || radius * growth < 1;
  const linear = !signed && ["linear", "relu"].includes(link);
  let rates = baseline.map(() => null);
  if (linear) rates = withDescendants(baseline, excitation);
  else if (!model.components.flat().length) rates = baseline.map(model.rate);
  else if (!stable) rates = unboundedTypes(model).map((grows) => (grows ? Infinity : null));
  return { radius, stable, linear, rates, explodes: !stable && rates.includes(Infinity) };
}
