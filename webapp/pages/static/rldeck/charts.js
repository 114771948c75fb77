// Lays out a page's charts, links their cursors, and connects them to the page's one event stream.

import { Chart } from "./chart.js";
import { element } from "./plotting.js";
import { View } from "./view.js";

const RECONNECT_MS = 2000;
const MAX_SMALL_CHARTS = 60;

const described = () => JSON.parse(document.querySelector("#chart-layout script").textContent);
const layout = described();
const view = new View(layout.defaults);
const charts = new Map();
const keyOf = ({ name, env }) => JSON.stringify([name, env]);
const containers = new Map([[undefined, document.getElementById("main-charts")]]);
for (const section of layout.sections) {
  containers.set(section, element("div", { className: "charts small" }));
  document.getElementById("other-charts").append(element("section", { className: "stack" }, element("h3", { textContent: section }), containers.get(section)));
}

function arrange() {
  const { charts: all, version } = described();
  const [main, small] = [false, true].map((wanted) => all.filter((chart) => "section" in chart === wanted));
  const matching = small.filter(({ name }) => name.toLowerCase().includes(view.get("find").toLowerCase()));
  const shown = [...main, ...matching.slice(0, MAX_SMALL_CHARTS)];
  for (const description of shown) {
    if (!charts.has(keyOf(description))) charts.set(keyOf(description), new Chart(description, layout.url, view));
    charts.get(keyOf(description)).expect(description.points, version);
  }
  for (const [section, container] of containers) {
    const figures = shown.filter((chart) => chart.section === section).map((chart) => charts.get(keyOf(chart)).figure);
    if (figures.length !== container.children.length || figures.some((figure, index) => figure !== container.children[index])) {
      container.replaceChildren(...figures);
      if (section) container.parentElement.style.setProperty("--charts", figures.length);
    }
    if (section) container.parentElement.hidden = !figures.length;
  }
  const more = matching.length > MAX_SMALL_CHARTS ? `These are ${MAX_SMALL_CHARTS} of ${matching.length} metrics. Find the others by name.` : "";
  const none = small.length ? "No metric has that in its name." : "Losses, speed and other metrics appear here as they are reported.";
  document.getElementById("chart-count").textContent = matching.length ? more : none;
}

let source = null;

function connect() {
  source?.close();
  // A browser has six connections to a host, so a hidden tab gives its own back.
  if (document.hidden) return;
  const opened = (source = new EventSource(layout.stream));
  opened.addEventListener("points", ({ data }) => {
    const slice = JSON.parse(data);
    for (const chart of charts.values()) if (chart.name === slice.name) chart.add(slice);
  });
  for (const kind of ["open", "cut", "reset"]) opened.addEventListener(kind, () => charts.forEach((chart) => chart.restart()));
  opened.addEventListener("error", () => {
    if (opened.readyState === EventSource.CLOSED) setTimeout(() => opened === source && connect(), RECONNECT_MS);
  });
}

addEventListener("pointermove", (event) => {
  const x = [...charts.values()].find((chart) => chart.plot.contains(event.target))?.xAt(event) ?? null;
  charts.forEach((chart) => chart.point(x));
});
document.addEventListener("refreshed", arrange);
view.addEventListener("change", arrange);
arrange();
if (layout.stream) {
  document.addEventListener("visibilitychange", connect);
  connect();
}
