// Draws the figures of a live region's JSON, and again whenever that changes.

import { Panel } from "./panel.js";

export function keepDrawn(selector, figuresOf) {
  const panels = new Map();
  let drawn = null;

  function draw() {
    const text = document.querySelector(selector)?.textContent;
    if (!text || text === drawn) return;
    drawn = text;
    const figures = figuresOf(JSON.parse(text));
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
}
