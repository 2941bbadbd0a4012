// The model that the reader's choices stand for.

import { LINKS } from "./links.js";
import { settings } from "./state.js";

export const BY_JUMP = settings.names.strength === "jump";

export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** A value for each pair, as a matrix. Row = target, column = source. */
export function asMatrix(values) {
  const count = settings.labels.length;
  return settings.labels.map((_, i) => values.slice(i * count, (i + 1) * count));
}

/** The mass of the part of each pair's kernel that lies above zero, or with sign -1 below it. */
function massesOf(branching, sign) {
  const { positive, negative } = settings.kernel;
  const mass = (value, k) => Math.abs(value) * (sign * value > 0 ? positive[k] : negative[k]);
  return asMatrix(branching.map(mass));
}

/** For each target, the Erlang densities in its drive, with the amount that each source adds. */
function componentsOf(branching, speed) {
  return asMatrix(branching).map((row, target) =>
    settings.kernel.components[target]
      .map(({ rate, stages, shares }) => ({
        rate: rate * speed,
        stages,
        amounts: shares.map((share, source) => share * row[source]),
      }))
      .filter(({ amounts }) => amounts.some(Boolean)),
  );
}

export function modelOf(state) {
  const branching = state.strength.map((value) => (BY_JUMP ? value / state.speed : value));
  const terms = settings.kernel.mix.flatMap((shares) => shares.map((x, k) => x * branching[k]));
  const signed = [...state.baseline, ...terms].some((value) => value < 0);
  const link = state.link === "linear" && signed ? "relu" : state.link;
  const scale = state.scales[link];
  return {
    baseline: [...state.baseline],
    components: componentsOf(branching, state.speed),
    excitation: massesOf(branching, 1),
    inhibition: massesOf(branching, -1),
    signed,
    link,
    scale,
    rate: (drive) => LINKS[link].rate(drive, scale),
  };
}
