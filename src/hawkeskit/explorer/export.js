// Taking the work away: the events as CSV, and the model as Python.

import { settings } from "./state.js";

export function eventsAsCsv(events) {
  const cells = settings.labels.map((label) => {
    if (typeof label === "number") return label;
    // The apostrophe keeps a spreadsheet from running a label as a formula.
    return `"${label.replace(/^('*[=+@\t\r-])/, "'$1").replaceAll('"', '""')}"`;
  });
  return ["time,type", ...events.map(({ time, type }) => `${time},${cells[type]}`), ""].join("\n");
}

export function modelAsPython(state) {
  const count = state.baseline.length;
  const list = (values) => `[${values.map((value) => JSON.stringify(value)).join(", ")}]`;
  const rows = state.baseline.map((_, i) => list(state.jump.slice(i * count, (i + 1) * count)));
  const kind = { softplus: "Softplus", exp: "Exp", sigmoid: "Sigmoid" }[state.link];
  const link = kind ? `hk.${kind}(${state.scales[state.link]})` : `"${state.link}"`;
  const same = state.method === "thinning";
  const call = `model.simulate(end=${state.end}, seed=${state.seed}${same ? ', method="field"' : ""})`;
  return [
    "import hawkeskit as hk",
    "",
    "model = hk.Hawkes(",
    `    baseline=${list(state.baseline)},`,
    `    jump=[${rows.join(count > 2 ? ",\n          " : ", ")}],  # row = target, column = source`,
    `    kernel=hk.Exponential(${state.decay}),`,
    ...(state.link === "linear" ? [] : [`    link=${link},`]),
    `    labels=${list(settings.labels)},`,
    ...(settings.unit ? [`    unit="${settings.unit}",`] : []),
    ")",
    `events = ${call}  # ${same ? "the events above" : "other events of the same model"}`,
  ].join("\n");
}
