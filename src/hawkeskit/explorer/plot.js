// The picture: a panel for each type, with its intensity and events, and its field or its areas.

import { crossesPath, pointsIn } from "./crosses.js";
import { curvesIn, thresholdsIn } from "./curves.js";
import { byId, make } from "./dom.js";
import { settings, typeNames } from "./state.js";

export const GREY = "#5c6470";
export const COLOURS = [
  "#14307f",
  "#ef7d00",
  "#1b8a5a",
  "#b0328c",
  "#0e8fb3",
  "#7a5230",
  "#6b52c9",
  GREY,
];
const MAX_CROSSES = 4000;
// In pixels.
const MARGIN = { l: 52, r: 16, t: 2, b: 40 };
const NAME_HEIGHT = 16;
const CROSS_REACH = 3;
// Of a panel's height, where it shows areas.
const AREA_SHARE = 0.38;

const highest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);

/** An axis's top moves in steps, so that the field keeps still under small changes. */
const steppedTop = (peak) => 2 ** (Math.ceil(2 * Math.log2(Math.min(peak, 1e100) || 1)) / 2);

/** Under the exp link one peak can dwarf all else, so the axis follows the usual peaks. */
function usualPeak(rates, counts) {
  const atEvents = rates.flatMap((rate, k) =>
    counts[k] > counts[k - 1] ? [Math.max(rates[k - 1], rate)] : [],
  );
  atEvents.sort((a, b) => a - b);
  return atEvents.length < 5 ? Infinity : atEvents[Math.floor(0.7 * atEvents.length)];
}

/** Gathers Plotly's traces and layout, one type at a time. */
class Figure {
  constructor(element, view, { model, fields, result }, withAreas) {
    Object.assign(this, { view, model, fields, result, withAreas });
    this.tracer = curvesIn(view, model, result, withAreas);
    this.width = element.clientWidth - MARGIN.l - MARGIN.r;
    this.height = element.clientHeight - MARGIN.t - MARGIN.b;
    this.traces = [];
    this.hidden = { points: false, peaks: false };
    this.layout = {
      width: element.clientWidth,
      height: element.clientHeight,
      margin: MARGIN,
      font: { family: "system-ui, sans-serif", size: 12, color: "#4a5464" },
      showlegend: false,
      dragmode: "zoom",
      shapes: [],
      xaxis: {
        title: { text: settings.unit ? `time (${settings.unit})` : "time", standoff: 4 },
        range: [...view],
        anchor: "free",
        position: 0,
        nticks: Math.floor(this.width / 80),
        tickangle: 0,
        showgrid: false,
        zeroline: false,
      },
    };
  }

  /** An axis over part of a type's panel, given in shares from the panel's foot. */
  addAxis(number, type, [low, high], top, title = "") {
    const count = settings.labels.length;
    const room = 1 / count - NAME_HEIGHT / this.height;
    const foot = (count - 1 - type) / count;
    const pixels = (high - low) * room * this.height;
    const ticks = pixels < 70 ? { tickvals: [Number((0.55 * top).toPrecision(1))] } : { nticks: 5 };
    this.layout[`yaxis${number > 1 ? number : ""}`] = {
      ...ticks,
      title: { text: pixels > 24 ? title : "", standoff: 4 },
      domain: [foot + low * room, foot + high * room],
      range: [-top * Math.min(5 / pixels, 0.25), top],
      fixedrange: true,
      exponentformat: "e",
      gridcolor: "#eef0f4",
      zerolinecolor: "#8a93a3",
    };
    return { name: `y${number}`, top, pixels };
  }

  addTrace(axis, name, style) {
    const { x } = this.tracer;
    this.traces.push({ yaxis: axis.name, name, x, mode: "lines", hoverinfo: "x+y", ...style });
  }

  addIntensity(type, events) {
    const color = COLOURS[type];
    const { rates, counts } = this.tracer.curves[type];
    const resting = this.model.rate(this.model.baseline[type]);
    const peak = highest(rates);
    const limit = this.model.link === "exp" ? 10 * usualPeak(rates, counts) : Infinity;
    const top = steppedTop(Math.min(Math.max(1.05 * peak, 2 * resting), limit));
    this.hidden.peaks ||= peak > top;
    const axis = this.addAxis(type + 1, type, [this.withAreas ? AREA_SHARE : 0, 1], top);
    // Browsers draw lines wrongly that end very far outside the picture.
    const capped = (rate) => Math.min(rate, 100 * top);
    const y = rates.map(capped);
    if (this.withAreas) {
      const fill = { mode: "none", fill: "tozeroy", fillcolor: `${color}2e`, hoverinfo: "skip" };
      this.addTrace(axis, "shade", { ...fill, y });
      this.addTrace(axis, "shade", { ...fill, y: y.map((rate, k) => rate * (counts[k] % 2)) });
    }
    this.addTrace(axis, "baseline", {
      x: this.view,
      y: this.view.map(() => capped(resting)),
      line: { color, width: 1, dash: "dash" },
    });
    this.addTrace(axis, "intensity", { y, line: { color, width: 1.8 } });
    this.addTrace(axis, "events", {
      x: events.map(({ time }) => time),
      y: events.map(() => 0),
      mode: "markers",
      hoverinfo: "x",
      marker: { color, size: axis.pixels < 40 ? 5 : 7 },
    });
    return axis;
  }

  addAreas(type, events) {
    const times = events.map(({ time }) => time);
    const thresholds = thresholdsIn(this.view, this.fields[type], times, this.result.end);
    const top = steppedTop(1.1 * highest(thresholds.y));
    const number = settings.labels.length + type + 1;
    const axis = this.addAxis(number, type, [0, 0.9 * AREA_SHARE], top, "area");
    const y = this.tracer.curves[type].areas;
    this.addTrace(axis, "area", { y, line: { color: COLOURS[type], width: 1 } });
    this.addTrace(axis, "thresholds", { ...thresholds, line: { color: "#1d2430", width: 2 } });
  }

  addCrosses(type, events, axis) {
    const [from, to] = this.view;
    const most = MAX_CROSSES / settings.labels.length;
    const { points, ceiling } = pointsIn(this.view, this.fields[type], axis.top, most);
    this.hidden.points ||= ceiling < axis.top;
    const taken = events.filter(
      ({ time, height }) => from <= time && time <= to && height < axis.top,
    );
    const times = new Set(taken.map(({ time }) => time));
    const refused = points.filter(({ time }) => !times.has(time));
    const dx = (CROSS_REACH * (to - from)) / this.width;
    const dy = (CROSS_REACH * axis.top) / axis.pixels;
    for (const [own, line] of [
      [refused, { color: "#a9b0bc", width: 1 }],
      [taken, { color: COLOURS[type], width: 1.6 }],
    ]) {
      const path = crossesPath(own, dx, dy);
      if (path) this.layout.shapes.push({ type: "path", xref: "x", yref: axis.name, path, line });
    }
  }
}

/** Returns whether some of the field's `points`, and some `peaks`, are not shown. */
export function draw(state, view, scene) {
  const withAreas = state.method === "time-change" && state.area;
  const figure = new Figure(byId("plot"), view, scene, withAreas);
  for (const type of settings.labels.keys()) {
    const events = scene.result.events.filter((event) => event.type === type);
    const axis = figure.addIntensity(type, events);
    if (withAreas) figure.addAreas(type, events);
    if (state.method === "thinning" && state.field) figure.addCrosses(type, events, axis);
  }
  const config = { displayModeBar: false, doubleClick: false, showTips: false };
  Plotly.react(byId("plot"), figure.traces, figure.layout, config);
  byId("plot").ariaLabel =
    `The intensity of each type over time, with ${scene.result.events.length} events`;
  return figure.hidden;
}

/** The names lie over the plot as plain text, which the browser cuts to fit. */
export function addNames() {
  const { t, r, b, l } = MARGIN;
  byId("names").style.inset = `${t}px ${r}px ${b}px ${l}px`;
  for (const [type, textContent] of typeNames.entries()) {
    make(byId("names"), "span", { textContent }).style.color = COLOURS[type];
  }
}
