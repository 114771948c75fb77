// Final scores against a hyperparameter: a dot for each seed, and a line through each group's IQMs.

import { axis, dashes, inGroup, labelled, layout, plain } from "./plotting.js";

export function scatterFigure(plot, { highlighted }, theme) {
  const dash = dashes();
  const xOf = (point) => (plot.scale === "category" ? plain(point.x) : point.x);
  const traces = [...new Set(plot.points.map((point) => point.group))].flatMap((group, index) => {
    const points = plot.points.filter((point) => point.group === group);
    const color = theme.series[points[0].colour];
    const shared = { name: labelled(group, 60, theme), legendgroup: String(index) };
    const seeds = { ...shared, uid: `seeds-${index}`, x: points.flatMap((point) => point.scores.map(() => xOf(point))), y: points.flatMap((point) => point.scores), mode: "markers", marker: { color, size: 5 }, opacity: 0.45, showlegend: false, hovertemplate: "%{y:,.5~g}, one seed" };
    const centres = { ...shared, uid: `iqm-${index}`, x: points.map(xOf), y: points.map((point) => point.iqm), text: points.map((point) => point.scores.length), mode: plot.scale === "category" ? "markers" : "lines+markers", marker: { color, size: 10, symbol: "diamond" }, line: { color, width: 1.5, dash: dash(points[0].colour) }, hovertemplate: "%{y:,.5~g}, IQM of %{text}" };
    return [seeds, centres].map((trace) => inGroup(trace, group, theme.paper ? null : highlighted));
  });
  return {
    data: traces,
    notes: plot.notes,
    method: `${plot.metric}: seeds and their IQM`,
    layout: layout(theme, {
      showlegend: true,
      hovermode: "closest",
      xaxis: axis(theme, { type: plot.scale, showgrid: false, showline: true, fixedrange: true, exponentformat: "power", title: { text: plain(plot.against), standoff: 6 } }),
      yaxis: axis(theme, { fixedrange: true, title: { text: theme.paper ? plain(plot.metric) : "" } }),
    }),
  };
}
