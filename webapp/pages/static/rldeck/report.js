// Draws a saved report from the data inside it.

import { curveFigure } from "./curve_figure.js";
import { Panel } from "./panel.js";
import { scoreFigures } from "./score_figures.js";

const stored = (id) => JSON.parse(document.getElementById(id).textContent);
const { charts, log } = stored("curve-data");
const sections = {
  curves: charts.map((chart) => ({ ...chart, make: (theme) => curveFigure(chart.curves, { log }, theme) })),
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
