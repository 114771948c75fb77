// Draws a saved report from the data inside it.

import { curveFigure } from "./curve_figure.js";
import { Panel } from "./panel.js";
import { scatterFigure } from "./scatter_figure.js";
import { scoreFigures } from "./score_figures.js";
import { zoomOf } from "./zoom.js";

const stored = (id) => JSON.parse(document.getElementById(id).textContent);
const { charts, query: text } = stored("curve-data");
const query = new URLSearchParams(text);
const figureOf = (chart, theme) => (chart.scatter ? scatterFigure(chart.scatter, {}, theme) : curveFigure(chart.curves, { log: query.has("log"), ...zoomOf(query, chart) }, theme));
const sections = {
  curves: charts.map((chart) => ({ ...chart, heading: chart.title, make: (theme) => figureOf(chart, theme) })),
  figures: scoreFigures(stored("score-data")),
};

for (const [id, figures] of Object.entries(sections)) {
  const panels = figures.map((figure) => new Panel(figure));
  document.getElementById(id).append(...panels.map((panel) => panel.figure));
  panels.forEach((panel, index) => {
    panel.plot.addEventListener("dblclick", () => Plotly.relayout(panel.plot, { "xaxis.autorange": true, "yaxis.autorange": true }));
    panel.show(figures[index].make);
  });
}
