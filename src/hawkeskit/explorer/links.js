// The links, which turn a drive into an intensity. These are those of hawkeskit/parts/links.py.

export const LINKS = {
  linear: {
    rate: (drive) => drive,
    formula: "intensity = drive",
    meaning: "It allows no negative values.",
  },
  relu: {
    rate: (drive) => Math.max(drive, 0),
    formula: "intensity = max(drive, 0)",
    meaning: "No event comes while the drive is below zero.",
  },
  softplus: {
    rate: (drive, scale) =>
      Math.max(drive, 0) + scale * Math.log1p(Math.exp(-Math.abs(drive) / scale)),
    formula: "intensity = scale × log(1 + exp(drive / scale))",
    meaning: "The scale is the width of the rounded corner. A small one gives ReLU.",
    setting: "Scale",
    python: "Softplus",
  },
  exp: {
    rate: (drive, scale) => scale * Math.exp(drive / scale),
    formula: "intensity = scale × exp(drive / scale)",
    meaning:
      "The scale is the intensity at a drive of zero, and the rise in drive that multiplies " +
      "the intensity by e. A small one makes the link steep.",
    setting: "Scale",
    python: "Exp",
  },
  sigmoid: {
    rate: (drive, ceiling) => ceiling / (1 + Math.exp(2 - (4 * drive) / ceiling)),
    formula: "intensity = ceiling / (1 + exp(2 − 4 × drive / ceiling))",
    meaning: "The ceiling is the highest intensity. At half of it, the intensity equals the drive.",
    setting: "Ceiling",
    python: "Sigmoid",
  },
};
