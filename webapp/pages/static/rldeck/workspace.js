// The workspace. The server draws its list and its panels' frames from the URL, and this fills the frames.

import { Chart } from "./chart.js";
import { ScoresPanel } from "./scores_panel.js";
import { View } from "./view.js";
import { listenToForms } from "./workspace_forms.js";

const described = () => JSON.parse(document.querySelector("#workspace-layout script").textContent);
const view = new View(described().defaults);
// By a panel's id: its charts by environment, or its ScoresPanel.
const contents = new Map();
let highlighted = null;

const shownCharts = () => [...contents.values()].flatMap((content) => [...(content.plots ?? content).values()]).filter((chart) => chart.figure.isConnected);

function arrange() {
  const { panels, url, version } = described();
  for (const { id, charts, url: scoresUrl } of panels) {
    const body = document.getElementById(`${id}-body`);
    if (!body) continue;
    if (!contents.has(id)) contents.set(id, charts ? new Map() : new ScoresPanel());
    const content = contents.get(id);
    if (!charts) {
      content.expect(body, scoresUrl, version);
      continue;
    }
    const figures = charts.map((description) => {
      if (!content.has(description.env)) content.set(description.env, new Chart(description, url, view));
      content.get(description.env).expect(description.points, version, url);
      return content.get(description.env).figure;
    });
    if (figures.length !== body.children.length || figures.some((figure, index) => figure !== body.children[index])) body.replaceChildren(...figures);
    gatherNotes(body.parentElement);
  }
  markRows();
}

// A panel says once what each of its charts would repeat.
function gatherNotes(panel) {
  const lines = [...panel.querySelectorAll(".facets .notes")].flatMap((notes) => notes.textContent.split("\n"));
  const [shown, text] = [document.getElementById(`${panel.id}-notes`), [...new Set(lines)].join("\n").trim()];
  if (shown.textContent !== text) shown.textContent = text;
}

function markRows() {
  for (const row of document.querySelectorAll("[data-groups]")) {
    row.classList.toggle("highlighted", JSON.parse(row.dataset.groups).some((group) => highlighted?.includes(group)));
  }
}

// The chart under the pointer is left alone, as a redraw would take its hover label away.
function highlight(groups, source) {
  if (JSON.stringify(groups) === JSON.stringify(highlighted)) return;
  highlighted = groups;
  markRows();
  for (const chart of shownCharts()) if (chart.figure !== source) chart.highlight(groups);
}

for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    if (target.closest(".plot")) return;
    const groups = JSON.parse(target.closest("[data-groups]")?.dataset.groups ?? "[]");
    highlight(groups.length ? groups : null);
  });
}
document.addEventListener("hovered", ({ target, detail }) => highlight(detail ? [detail] : null, target));
document.addEventListener("shown", ({ target }) => gatherNotes(target.closest(".panel")));

addEventListener("pointermove", (event) => {
  const charts = shownCharts().filter((chart) => chart instanceof Chart);
  const x = charts.find((chart) => chart.plot.contains(event.target))?.xAt(event) ?? null;
  charts.forEach((chart) => chart.point(x));
});

// A panel's figure for a paper begins as the panel is drawn.
for (const type of ["pointerdown", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    const link = target.closest("[data-figure]");
    if (!link) return;
    const [url, panel] = [new URL(link.href), link.closest(".panel")];
    for (const name of ["x", "centre", "left", "right"]) url.searchParams.set(name, view.get(name));
    url.searchParams.set("smoothing", Math.min(...shownCharts().filter((chart) => panel.contains(chart.figure)).map((chart) => chart.smoothing), 0.9999));
    link.href = url;
  });
}

document.addEventListener("refreshed", arrange);
listenToForms(view, () => described().panels.map(({ panel }) => panel));
arrange();
