// Draws the statistics page's figures, and again whenever its figures change.

import { Panel } from "./panel.js";
import { scoreFigures } from "./score_figures.js";

const panels = new Map();
let drawn = null;

function draw() {
  const text = document.querySelector("#scores script")?.textContent;
  if (!text || text === drawn) return;
  drawn = text;
  const figures = scoreFigures(JSON.parse(text));
  for (const [name, panel] of panels) panel.figure.hidden = !figures.some((figure) => figure.name === name);
  for (const figure of figures) {
    if (!panels.has(figure.name)) {
      panels.set(figure.name, new Panel(figure));
      document.getElementById("figures").append(panels.get(figure.name).figure);
    }
    panels.get(figure.name).show(figure.make);
  }
}

document.addEventListener("refreshed", draw);
draw();
