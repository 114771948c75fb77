// The figures of Agarwal et al. 2021: aggregates with their intervals, performance profiles, and the probability of improvement.

import { axis, clipped, dashes, faded, labelled, layout } from "./plotting.js";

const AGGREGATES = { iqm: "IQM", median: "Median", mean: "Mean", optimality_gap: "Optimality gap (lower is better)" };
const ROW_HEIGHT = 30;

const interval = (estimate, row, color, name) => ({
  x: [estimate.value],
  y: [row],
  name,
  mode: "markers",
  marker: { color, size: 9 },
  error_x: estimate.low === null ? {} : { array: [estimate.high - estimate.value], arrayminus: [estimate.value - estimate.low], color: faded(color, 0.45), thickness: 12, width: 0 },
  hovertemplate: estimate.low === null ? "%{x:.3~g}" : `%{x:.3~g} [${estimate.low.toPrecision(3)}, ${estimate.high.toPrecision(3)}]`,
});

const rows = (theme, labels) => axis(theme, { tickvals: [...labels.keys()], ticktext: labels, range: [labels.length - 0.4, -0.6], showgrid: false, fixedrange: true });
const across = (theme, title, options) => axis(theme, { showline: true, fixedrange: true, title: { text: title, standoff: 6 }, ...options });
const tick = (name, theme) => labelled(name, innerWidth > 620 ? 36 : 14, theme);

function aggregate(methods, key, theme) {
  return {
    data: methods.map((method, row) => interval(method[key], row, theme.series[method.colour], clipped(method.name, 60))),
    layout: layout(theme, {
      height: 70 + ROW_HEIGHT * methods.length,
      showlegend: false,
      xaxis: across(theme, theme.paper ? `${AGGREGATES[key]}, normalised` : "normalised score"),
      yaxis: rows(theme, methods.map((method) => tick(method.name, theme))),
    }),
  };
}

function profiles(methods, x, theme) {
  const dash = dashes();
  const traces = ({ name, colour, profile }, index) => {
    const [color, column] = [theme.series[colour], (key) => profile.map((estimate) => estimate[key])];
    const shared = { x, mode: "lines", legendgroup: index, showlegend: false, hoverinfo: "skip", line: { width: 0 } };
    const band = [
      { ...shared, uid: `low-${index}`, y: column("low") },
      { ...shared, uid: `high-${index}`, y: column("high"), fill: "tonexty", fillcolor: faded(color, 0.18) },
    ];
    const line = { x, uid: `share-${index}`, y: column("value"), name: labelled(name, 60, theme), mode: "lines", legendgroup: index, line: { color, width: 2, dash: dash(colour) }, hovertemplate: "%{y:.0%}" };
    return [...(profile[0].low === null ? [] : band), line];
  };
  return {
    data: methods.flatMap(traces),
    layout: layout(theme, {
      showlegend: true,
      hovermode: "x unified",
      xaxis: across(theme, "normalised score", { showgrid: false, hoverformat: ".2f" }),
      yaxis: axis(theme, { range: [0, 1.02], tickformat: ".0%", fixedrange: true, title: { text: "runs that score higher" } }),
    }),
  };
}

function improvements(pairs, methods, theme) {
  const colour = (name) => theme.series[methods.find((method) => method.name === name).colour];
  const label = ({ method, over }) => `${tick(method, theme)}<br>over ${tick(over, theme)}`;
  return {
    data: pairs.map((pair, row) => interval(pair.probability, row, colour(pair.method), "")),
    layout: layout(theme, {
      height: 70 + 1.4 * ROW_HEIGHT * pairs.length,
      showlegend: false,
      shapes: [{ type: "line", x0: 0.5, x1: 0.5, yref: "paper", y0: 0, y1: 1, line: { color: theme.quiet, width: 1, dash: "dot" } }],
      xaxis: across(theme, "probability of improvement", { range: [-0.02, 1.02] }),
      yaxis: rows(theme, pairs.map(label)),
    }),
  };
}

// Each is the description of a panel, with what draws it.
export function scoreFigures(result) {
  const methods = result.methods.filter((method) => method.iqm);
  if (!methods.length) return [];
  const note = "95% stratified bootstrap";
  const all = [
    ...Object.entries(AGGREGATES).map(([name, title]) => ({ name, title, note, make: (theme) => aggregate(methods, name, theme) })),
    { name: "profiles", title: "Performance profiles", help_text: "A curve that lies above another throughout is the better method by any measure.", make: (theme) => profiles(methods, result.thresholds, theme) },
    { name: "improvement", title: "Probability of improvement", help_text: "How often one run beats another on a random environment. An interval that holds 0.5 is no evidence of a difference.", make: (theme) => improvements(result.improvements, methods, theme) },
  ];
  return result.improvements.length ? all : all.slice(0, -1);
}
