// Taking the work away: the events as CSV, and the model as Python.

import { LINKS } from "./links.js";
import { asMatrix, BY_JUMP } from "./model.js";
import { settings } from "./state.js";

export function eventsAsCsv(events) {
  const cells = settings.labels.map((label) => {
    if (typeof label === "number") return label;
    // The apostrophe keeps a spreadsheet from running a label as a formula.
    return `"${label.replace(/^('*[=+@\t\r-])/, "'$1").replaceAll('"', '""')}"`;
  });
  return ["time,type", ...events.map(({ time, type }) => `${time},${cells[type]}`), ""].join("\n");
}

function literal(value) {
  return Array.isArray(value) ? `[${value.map(literal).join(", ")}]` : JSON.stringify(value);
}

function scaled(value, factor) {
  if (Array.isArray(value)) return value.map((entry) => scaled(entry, factor));
  return typeof value === "number" ? value * factor : value;
}

function kernelCall(speed) {
  const { name, arguments: given } = settings.kernel;
  if (!name) return `Mixture(${speed})`;
  const listed = given.map(([key, value, power]) => {
    return `${key}=${literal(scaled(value, speed ** power))}`;
  });
  return `hk.${name}(${listed.join(", ")})`;
}

/** The page does not have the code of a user's own kernel, but it has all that defines it. */
function mixtureClass() {
  const parts = settings.kernel.components[0].map(
    ({ shares, stages, rate }) => `hk.Erlang(${shares[0]}, ${stages}, ${rate} * speed)`,
  );
  return [
    "",
    "@dataclass(frozen=True, eq=False, repr=False)",
    "class Mixture(hk.Delay):",
    '    name = "mixture"',
    "    speed: float",
    "",
    "    def components(self, speed):",
    `        return [${parts.join(", ")}]`,
    "",
  ];
}

function modelLines(state, model) {
  const { name, mix } = settings.kernel;
  const mixed = mix.length > 1;
  const rows = asMatrix(state.strength).map(literal);
  const matrix = `[${rows.join(rows.length > 2 ? ",\n        " : ", ")}]`;
  const strength = `${BY_JUMP ? "jump" : "branching"}=${mixed ? `mix * ${matrix}` : matrix}`;
  const kind = LINKS[model.link].python;
  const link = kind ? `hk.${kind}(${model.scale})` : literal(model.link);
  return [
    !name && "from dataclasses import dataclass\n",
    mixed && "import numpy as np",
    "import hawkeskit as hk",
    "",
    ...(name ? [] : mixtureClass()),
    mixed && "# Each term's share of each pair's branching.",
    mixed && `mix = np.array(${literal(mix.map(asMatrix))})`,
    settings.notes.length > 0 && "# The model on this page, which is a simplified one.",
    "model = hk.Hawkes(",
    `    baseline=${literal(state.baseline)},`,
    `    ${strength},  # row = target, column = source`,
    `    kernel=${kernelCall(state.speed)},`,
    model.link !== "linear" && `    link=${link},`,
    `    labels=${literal(settings.labels)},`,
    settings.unit !== null && `    unit=${literal(settings.unit)},`,
    ")",
  ].filter((line) => line !== false);
}

function simulationLines({ method, seed }, { end, stop }, { stable }) {
  if (end === 0) return ["# From the start, the intensity is too high to simulate."];
  const call = (options) => `events = model.simulate(end=${end}, seed=${seed}${options})`;
  if (method === "thinning" && settings.kernel.onField) {
    const comment = stop ? "the events above, up to where the run stops" : "the events above";
    return [`${call(', method="field"')}  # ${comment}`];
  }
  const missing = method === "thinning" ? "no fixed field for this kernel" : "no time change";
  const comment = `# Other events than those above, since simulate has ${missing}.`;
  if (stable && stop !== "runaway") return [comment, call("")];
  return [
    comment,
    "try:",
    `    ${call("")}`,
    "except hk.ExplosionError as error:  # another run may explode sooner",
    "    print(error)",
  ];
}

export function modelAsPython(state, { model, result, stability }) {
  return [...modelLines(state, model), ...simulationLines(state, result, stability)].join("\n");
}
