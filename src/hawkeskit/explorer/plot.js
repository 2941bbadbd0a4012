// The picture: a panel for each type, with its intensity, baseline, events and field.

import { Run } from "./process.js";
import { settings } from "./state.js";

export const COLOURS = [
  "#14307f",
  "#ef7d00",
  "#1b8a5a",
  "#b0328c",
  "#0e8fb3",
  "#7a5230",
  "#6b52c9",
  "#5c6470",
];
const MAX_CROSSES = 4000;
const CURVE_POINTS = 700;

// Plotly reads a little HTML in titles.
const plain = (label) => String(label).replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** Each type's intensity, with two points at every event so that jumps are vertical. */
function curves(state, { events, end }) {
  const run = new Run(state);
  const x = [];
  const ys = state.baseline.map(() => []);
  const mark = () => {
    x.push(run.now);
    for (const [i, y] of ys.entries()) y.push(run.rate(i));
  };
  const step = state.end / CURVE_POINTS;
  mark();
  for (const { time, type } of [...events, { time: end }]) {
    // A fast decay needs short steps just after the jump.
    for (let gap = Math.min(Math.max(0.5 / state.decay, step / 8), step); run.now + gap < time;) {
      run.advance(run.now + gap);
      mark();
      gap = Math.min(1.5 * gap, step);
    }
    run.advance(time);
    mark();
    if (type !== undefined) {
      run.fire(type);
      mark();
    }
  }
  return { x, ys, resting: state.baseline.map(run.link) };
}

/** The field's points in view as two SVG paths, which draw far quicker than markers. */
function crosses(field, type, accepted, end, top, [width, height]) {
  const [dx, dy] = [(3 * end) / width, (3 * top) / height];
  const ceiling = Math.min(top, MAX_CROSSES / settings.labels.length / end);
  const paths = ["", ""];
  const next = field.reader();
  for (let point = next(0, ceiling); point.time <= end; point = next(point.time, ceiling)) {
    const { time: t, height: h } = point;
    if (h > ceiling) continue;
    paths[+accepted.has(t)] +=
      `M${t - dx},${h - dy}L${t + dx},${h + dy}M${t - dx},${h + dy}L${t + dx},${h - dy}`;
  }
  const lines = [
    { color: "#a9b0bc", width: 1 },
    { color: COLOURS[type], width: 1.6 },
  ];
  const place = { type: "path", xref: "x", yref: `y${type + 1}` };
  const shapes = paths.map((path, k) => ({ ...place, path, line: lines[k] }));
  return { shapes: shapes.filter(({ path }) => path), cut: ceiling < top };
}

/** Returns whether some of the field's points were too many to show. */
export function draw(element, state, result, fields) {
  const { x, ys, resting } = curves(state, result);
  const count = ys.length;
  const traces = [];
  const layout = {
    margin: { l: 58, r: 12, t: 10, b: 42 },
    font: { family: "system-ui, sans-serif", size: 13, color: "#4a5464" },
    showlegend: false,
    dragmode: false,
    shapes: [],
    xaxis: {
      title: { text: settings.unit ? `time (${settings.unit})` : "time", standoff: 4 },
      range: [0, state.end],
      anchor: `y${count}`,
      showgrid: false,
      zeroline: false,
      ticks: "outside",
      tickcolor: "#fff",
    },
  };
  let cut = false;
  for (const [type, y] of ys.entries()) {
    const color = COLOURS[type];
    const times = result.events.filter((event) => event.type === type).map(({ time }) => time);
    const peak = y.reduce((most, value) => Math.max(most, Math.min(value, 1e12)), 0);
    // The ceiling moves in steps, so that the field keeps still under small changes.
    const top = 2 ** (Math.ceil(2 * Math.log2(Math.max(1.05 * peak, 2 * resting[type]) || 1)) / 2);
    const on = { yaxis: `y${type + 1}`, mode: "lines", hoverinfo: "x+y" };
    traces.push(
      {
        ...on,
        name: "baseline",
        x: [0, state.end],
        y: [resting[type], resting[type]],
        line: { color, width: 1, dash: "dash" },
      },
      { ...on, name: "intensity", x, y, line: { color, width: 1.8 } },
      {
        ...on,
        name: "events",
        x: times,
        y: times.map(() => 0),
        mode: "markers",
        hoverinfo: "x",
        marker: { color, size: 7 },
      },
    );
    layout[`yaxis${type ? type + 1 : ""}`] = {
      title: { text: plain(settings.labels[type]), font: { color } },
      domain: [(count - 1 - type + 0.06) / count, (count - type) / count],
      range: [-0.08 * top, top],
      nticks: count > 3 ? 3 : 5,
      gridcolor: "#eef0f4",
      zerolinecolor: "#8a93a3",
    };
    if (state.field && state.method === "thinning") {
      const size = [element.clientWidth - 70, (0.87 * (element.clientHeight - 52)) / count];
      const drawn = crosses(fields[type], type, new Set(times), state.end, top, size);
      layout.shapes.push(...drawn.shapes);
      cut ||= drawn.cut;
    }
  }
  Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
  return cut;
}
