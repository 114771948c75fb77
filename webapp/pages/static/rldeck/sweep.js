// A sweep's figures. Parallel coordinates are plain lines, as Plotly's own trace for them needs eval.

import { keepDrawn } from "./figure_set.js";
import { axis, clipped, faded, layout, plain } from "./plotting.js";

const TICKS = [0, 0.25, 0.5, 0.75, 1];
const MOST_LABELLED_CHOICES = 12;
const brief = (number) => (number && (Math.abs(number) < 1e-3 || Math.abs(number) >= 1e6) ? number.toExponential(1) : String(+number.toPrecision(3)));

// Each gives a value's height from 0 to 1, its words, and the axis's labels.
function rangeScale({ low, high, log, integer }) {
  const warp = log ? Math.log : (value) => value;
  const height = (value) => (high > low ? (warp(value) - warp(low)) / (warp(high) - warp(low)) : 0.5);
  const marks = TICKS.map((share) => (log ? low * (high / low) ** share : low + share * (high - low)));
  const ticks = [...new Set(integer ? marks.map(Math.round) : marks)].map((value) => [height(value), brief(value)]);
  return { height, words: String, ticks };
}

function choiceScale({ choices }) {
  const height = (index) => (choices.length > 1 ? index / (choices.length - 1) : 0.5);
  const every = Math.ceil(choices.length / MOST_LABELLED_CHOICES);
  const ticks = choices.map((choice, index) => [height(index), clipped(choice, 14)]).filter((_, index) => index % every === 0);
  return { height, words: (index) => plain(choices[index]), ticks };
}

// The leaders, then complete trials, then those that were stopped.
function look(trial, { leaders }, theme) {
  if (leaders.includes(trial.number)) return { kind: "best", order: 3, line: { color: theme.series[5], width: 2.5 } };
  if (trial.state === "failed") return { kind: "failed", order: 0, line: { color: faded(theme.bad, 0.6), width: 1, dash: "dot" } };
  if (trial.state === "stopped") return { kind: "stopped", order: 1, line: { color: faded(theme.quiet, 0.4), width: 1 } };
  return { kind: trial.state === "complete" ? "complete" : "under way", order: 2, line: { color: theme.series[trial.state === "complete" ? 0 : 4], width: 1.5 } };
}

function traces(sweep, theme, points) {
  const named = new Set();
  const looks = sweep.trials.map((trial) => [trial, look(trial, sweep, theme)]).sort(([, one], [, other]) => one.order - other.order);
  return looks.map(([trial, { kind, order, line }]) => {
    const showlegend = !named.has(kind) && Boolean(named.add(kind));
    return { ...points(trial), uid: `trial-${trial.number}`, name: kind, legendgroup: kind, legendrank: -order, showlegend, line, mode: "lines+markers", marker: { size: 4 }, hoverinfo: "text" };
  });
}

function coordinates(sweep, theme) {
  const scores = sweep.trials.map((trial) => trial.score).filter((score) => score !== null);
  const scales = [...sweep.axes.map((dimension) => (dimension.choices ? choiceScale : rangeScale)(dimension)), rangeScale({ low: Math.min(...scores), high: Math.max(...scores) })];
  const labels = [...sweep.axes.map((dimension) => dimension.label), "IQM"];
  const points = (trial) => {
    const at = trial.score === null ? trial.at : [...trial.at, trial.score];
    const words = sweep.axes.map((dimension, index) => `${plain(dimension.label)} ${scales[index].words(at[index])}`);
    const outcome = trial.score === null ? "failed" : `${brief(trial.score)} at step ${trial.step.toLocaleString("en")}`;
    return { y: at.map((value, index) => scales[index].height(value)), text: [`<b>#${trial.number}</b> ${outcome}`, ...words].join("<br>") };
  };
  const tick = (x) => ([y, text]) => ({ x, y, text, showarrow: false, xanchor: "right", xshift: -4, bgcolor: faded(theme.card, 0.75) });
  return {
    data: scores.length ? traces(sweep, theme, points) : [],
    layout: layout(theme, {
      showlegend: true,
      hovermode: "closest",
      annotations: scores.length ? scales.flatMap((scale, x) => scale.ticks.map(tick(x))) : [],
      xaxis: axis(theme, { tickvals: [...labels.keys()], ticktext: labels.map((label) => clipped(label, 18)), range: [-0.45, labels.length - 0.85], gridcolor: theme.edge, fixedrange: true }),
      yaxis: { visible: false, range: [-0.05, 1.05], fixedrange: true },
      margin: { l: 16, r: 16, t: 8, b: 28 },
    }),
  };
}

// A fork's line begins at its parent's last point before it, and the best's at its first ancestor's first.
function progress(sweep, theme) {
  const byNumber = new Map(sweep.trials.map((trial) => [trial.number, trial]));
  const scoresOf = ({ number, history }) => history.map(([step, score]) => ({ number, step, score }));
  const inherited = ({ parent, start }) => {
    const elder = byNumber.get(parent);
    return elder ? [...inherited(elder), ...scoresOf(elder)].filter(({ step }) => step <= start) : [];
  };
  const points = (trial) => {
    const all = [...inherited(trial).slice(sweep.leaders.includes(trial.number) ? 0 : -1), ...scoresOf(trial)];
    return { x: all.map(({ step }) => step), y: all.map(({ score }) => score), text: all.map(({ number, score }) => `<b>#${number}</b> ${brief(score)}`) };
  };
  return {
    data: traces(sweep, theme, points).filter((trace) => trace.x.length),
    layout: layout(theme, {
      showlegend: true,
      hovermode: "closest",
      xaxis: axis(theme, { title: { text: "steps", standoff: 6 }, showline: true, showgrid: false, fixedrange: true }),
      yaxis: axis(theme, { title: { text: `IQM of ${clipped(sweep.metric, 30)}` }, fixedrange: true }),
    }),
  };
}

function importance(shares, theme) {
  const bars = { type: "bar", orientation: "h", x: shares.map(([, share]) => share), y: [...shares.keys()], width: 0.5, marker: { color: theme.series[0] }, hovertemplate: "%{x:.0%}<extra></extra>" };
  return {
    data: shares.length ? [bars] : [],
    layout: layout(theme, {
      height: Math.max(60 + 30 * shares.length, 140),
      xaxis: axis(theme, { tickformat: ".0%", fixedrange: true }),
      yaxis: axis(theme, { tickvals: [...shares.keys()], ticktext: shares.map(([name]) => clipped(name, 24)), autorange: "reversed", showgrid: false, fixedrange: true }),
    }),
  };
}

keepDrawn("#drawn script", (sweep) => {
  const waiting = "Trials appear here once they have been scored.";
  const evolves = sweep.method === "pbt";
  const staged = evolves || sweep.trials.some((trial) => trial.state !== "complete" && trial.history.length);
  return [
    { name: "coordinates", title: "Parallel coordinates", note: "a line for each trial", waiting, make: (theme) => coordinates(sweep, theme) },
    staged && { name: "progress", title: evolves ? "Lineage" : "Halving", note: evolves ? "each fork branches from its parent" : "each trial's score at each rung", waiting, make: (theme) => progress(sweep, theme) },
    !evolves && sweep.axes.length > 1 && {
      name: "importance",
      title: "Hyperparameter importance",
      help_text: "How much each sets the best quarter of the trials apart. Under 20 trials it is only a hint.",
      waiting: `It needs ${sweep.importance_from} trials that have ended, and differ in score.`,
      make: (theme) => importance(sweep.importance, theme),
    },
  ].filter(Boolean);
});
