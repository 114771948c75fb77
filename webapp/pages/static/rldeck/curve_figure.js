// One metric's bands, single runs and marks, as a Plotly figure.

import { axis, clipped, dashes, faded, inGroup, labelled, layout, plain } from "./plotting.js";

const FEW_POINTS = 60;
const NAMED_IN_A_LEGEND = 16;
const MAX_COUNT_LABELS = 8;

const seeds = (count) => `${count} seed${count === 1 ? "" : "s"}`;

const spreadOf = (chart, count) => (count >= chart.intervalFrom ? "95% CI" : "range");
const kindOf = (band, chart) => (band.seeds > 1 ? `${chart.centre} and ${spreadOf(chart, band.seeds)} of ${seeds(band.seeds)}` : `1 of ${seeds(band.runs)}`);

function unsmoothedTraces({ id, run, unsmoothed }, color, legendgroup) {
  const trace = { uid: `${id ?? run}-unsmoothed`, ...unsmoothed, legendgroup, showlegend: false, hoverinfo: "skip", mode: "lines", line: { color, width: 1 }, opacity: 0.25 };
  return unsmoothed.x.length ? [trace] : [];
}

function bandTraces(band, chart, color, dash, { log, statesKind }, theme) {
  const spread = (count) => spreadOf(chart, count);
  const remarks = [statesKind && kindOf(band, chart), band.failed && `${band.failed} failed`].filter(Boolean).join(", ");
  const name = labelled(band.label, 60, theme) + (remarks && ` (${remarks})`);
  const shared = { x: band.x, legendgroup: band.id, showlegend: false, hoverinfo: "skip", mode: "lines" };
  const part = (role, options) => ({ ...shared, uid: `${band.id}-${role}`, ...options });
  const floor = Math.min(...[...band.low, ...band.centre].filter((value) => value > 0));
  const drawable = (values) => (log ? values.map((value) => (value === null || value > 0 ? value : floor)) : values);
  const full = band.counts.map((count) => count === band.seeds);
  const only = (wanted) => band.centre.map((value, index) => (wanted(index) ? value : null));
  const ends = band.low.map((low, index) => (band.counts[index] > 1 ? `${spread(band.counts[index])} ${short(low)} to ${short(band.high[index])}, ` : ""));
  const few = band.x.length <= FEW_POINTS;
  // One outline for each unbroken stretch, since Plotly would fill across a gap.
  const outline = { x: [], y: [] };
  const [low, high] = [drawable(band.low), drawable(band.high)];
  for (let start = 0, stop = 0; start < low.length; start = ++stop) {
    while (stop < low.length && low[stop] !== null) stop++;
    const x = band.x.slice(start, stop);
    outline.x.push(...x, ...x.toReversed(), null);
    outline.y.push(...low.slice(start, stop), ...high.slice(start, stop).reverse(), null);
  }
  return [
    ...unsmoothedTraces(band, color, band.id),
    part("spread", { ...outline, fill: "toself", fillcolor: faded(color, 0.18), line: { width: 0 } }),
    part("thinner", { y: only((index) => [-1, 0, 1].some((offset) => full[index + offset] === false)), line: { color, width: 2, dash: "dot" } }),
    part("centre", { name, showlegend: true, y: only((index) => full[index]), line: { color, width: 2, dash }, mode: few ? "lines+markers" : "lines", marker: { size: 4 } }),
    part("hover", {
      y: band.centre,
      name: clipped(band.label, 40),
      line: { color, width: 0 },
      hoverinfo: undefined,
      text: band.counts.map((count, index) => ends[index] + seeds(count)),
      hovertemplate: "%{y:,.5~g} (%{text})",
    }),
  ];
}

const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;

// Where a band goes on with fewer seeds, for long enough to be seen.
function countLabels(band, color, log) {
  const width = band.x.at(-1) - band.x[0];
  const changes = [...band.counts.keys()].filter((index) => band.counts[index] !== band.counts[index - 1]);
  return changes
    .map((start, index) => ({ start, stop: (changes[index + 1] ?? band.x.length) - 1 }))
    .filter(({ start, stop }) => band.counts[start] < band.seeds && band.x[stop] - band.x[Math.max(start - 1, 0)] > width / 25)
    .map(({ start, stop }) => Math.ceil((start + stop) / 2))
    .filter((index) => band.high[index] !== null && !(log && band.high[index] <= 0))
    .slice(0, MAX_COUNT_LABELS)
    .map((index) => ({ x: band.x[index], y: log ? Math.log10(band.high[index]) : band.high[index], text: `n=${band.counts[index]}`, showarrow: false, yanchor: "bottom", xanchor: "right", font: { color } }));
}

function lineTrace(line, color, dash, { few, legend }, theme) {
  return {
    uid: line.run,
    name: labelled(line.label, 60, theme),
    legendgroup: legend ? line.run : line.band,
    showlegend: legend,
    x: line.x,
    y: line.y,
    mode: few ? "lines+markers" : "lines",
    line: { color, dash, width: line.band ? 1 : few ? 1.8 : 1.3 },
    marker: { size: line.band ? 3 : 5 },
    opacity: line.band ? 0.5 : 0.9,
    hovertemplate: "%{y:,.5~g}",
  };
}

// Values that are not finite have no height, so they are marked along the chart's edge.
function nonFiniteTrace({ run, label, nonFinite }, theme) {
  return {
    uid: `${run}-non-finite`,
    name: clipped(label, 60),
    x: nonFinite.x,
    y: nonFinite.text.map((text) => (text === "-Infinity" ? 0.03 : 0.97)),
    text: nonFinite.text,
    yaxis: "y2",
    mode: nonFinite.x.length <= 10 ? "markers+text" : "markers",
    textposition: nonFinite.text.map((text) => (text === "-Infinity" ? "top center" : "bottom center")),
    marker: { color: theme.bad, symbol: "x", size: 9 },
    cliponaxis: false,
    showlegend: false,
    hovertemplate: "%{text}",
  };
}

function markTraces(marks, theme) {
  return [["resumed", "triangle-right"], ["forked", "diamond"]]
    .map(([kind, symbol]) => ({ kind, symbol, ofKind: marks.filter((mark) => mark.kind === kind) }))
    .filter(({ ofKind }) => ofKind.length)
    .map(({ kind, symbol, ofKind }) => ({
      uid: kind,
      name: kind,
      x: ofKind.map((mark) => mark.x),
      y: ofKind.map(() => 0),
      text: ofKind.map((mark) => clipped(mark.text, 120)),
      yaxis: "y2",
      mode: "markers",
      marker: { symbol, size: 9, color: theme.text },
      error_y: { type: "constant", value: 1, width: 0, thickness: 0.6, color: theme.edge },
      cliponaxis: false,
      hovertemplate: "%{text}<extra></extra>",
    }));
}

// Plotly would show 1 on either side, so that a constant rate of 0.0003 read as zero.
function aroundAConstant(columns, log) {
  const first = columns[0]?.find((value) => value !== null);
  const constant = first && !log && columns.every((values) => values.every((value) => value === null || value === first));
  return constant ? [first - Math.abs(first) / 2, first + Math.abs(first) / 2] : null;
}

export function curveFigure(chart, { log, xRange, yRange, small, compact, highlighted, revision }, theme) {
  const [bandDash, lineDash] = [dashes(), dashes()];
  const lines = chart.lines.filter((line) => line.x.length);
  const few = lines.every((line) => line.x.length <= FEW_POINTS);
  const named = (line) => lines.length <= NAMED_IN_A_LEGEND && (!line.band || chart.bands.length === 1);
  const apart = (line) => !line.band || chart.bands.length === 1;
  // Among its own seeds, which have their runs' colours, a band is neutral.
  const bandColour = (band) => (chart.bands.length === 1 && lines.some((line) => line.band) ? theme.text : theme.series[band.colour]);
  // Where all bands are of one kind, a compact chart says so once.
  const kinds = new Set(chart.bands.map((band) => kindOf(band, chart)));
  const statesKind = !compact || theme.paper || kinds.size > 1;
  const bands = chart.bands.flatMap((band) => bandTraces(band, chart, bandColour(band), bandDash(band.colour), { log, statesKind }, theme).map((trace) => inGroup(trace, band.group, highlighted)));
  const singles = lines.flatMap((line) => {
    const dash = !apart(line) ? "solid" : (line.band ? lineDash : bandDash)(line.colour);
    const drawn = lineTrace(line, theme.series[line.colour], dash, { few, legend: named(line) || (!line.band && lines.filter((one) => !one.band).length <= NAMED_IN_A_LEGEND) }, theme);
    return [...unsmoothedTraces(line, theme.series[line.colour], drawn.legendgroup), drawn].map((trace) => inGroup(trace, line.group, highlighted));
  });
  const nonFinite = chart.lines.filter((line) => line.nonFinite.x.length).map((line) => nonFiniteTrace(line, theme));
  // Single runs are drawn under the bands, and still have their group's place in the legend.
  const curves = [...singles, ...nonFinite, ...bands].map((trace) => ({ ...trace, legendrank: chart.groups.indexOf(trace.meta?.group) + 1 || 1 }));
  const inView = (mark) => !xRange || (mark.x >= xRange[0] && mark.x <= xRange[1]);
  const unloggable = log && [...lines.map((line) => line.y), ...chart.bands.map((band) => band.low)].some((values) => values.some((value) => value !== null && value <= 0));
  const range = (ends) => (ends ? { range: [...ends], autorange: false } : { autorange: true });
  const legendRows = curves.filter((trace) => trace.showlegend).reduce((rows, { name }) => rows + (name.length + 8) / (theme.paper ? 80 : 45), 0);
  const titled = theme.paper || !small;
  return {
    data: curves.length ? [...curves, ...markTraces(chart.marks.filter(inView), theme)] : [],
    method: [...(statesKind ? [] : kinds), chart.smoothed && `${chart.smoothed}, over the raw line`].filter(Boolean).join(" · "),
    notes: [...(small ? [] : chart.notes), ...(unloggable ? ["A log scale cannot show the values of zero and below."] : [])],
    layout: layout(theme, {
      // A long legend would take the curves' room.
      ...((compact || theme.paper) && { height: (theme.paper ? 440 : 250) + 19 * Math.max(Math.min(legendRows, theme.paper ? 99 : 8) - 3, 0) }),
      uirevision: chart.name,
      showlegend: titled && (chart.bands.length > 0 || lines.length > (compact ? 0 : 1) || chart.marks.length > 0),
      hovermode: lines.length + chart.bands.length <= 8 ? "x unified" : "closest",
      annotations: (titled ? chart.bands : []).flatMap((band) => countLabels(band, bandColour(band), log)),
      xaxis: axis(theme, { ...range(xRange), uirevision: revision, showgrid: false, showline: true, showspikes: false, hoverformat: chart.axis.startsWith("seconds") ? ",.1f" : ",.0f", title: { text: titled ? plain(chart.axis) : "", standoff: 6 } }),
      yaxis: axis(theme, { ...range(yRange ?? aroundAConstant([...lines.map((line) => line.y), ...chart.bands.flatMap((band) => [band.low, band.high])], log)), uirevision: revision, type: log ? "log" : "linear", title: { text: theme.paper ? plain(chart.name + (chart.smoothed && ` (${chart.smoothed})`)) : "" } }),
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    }),
  };
}
