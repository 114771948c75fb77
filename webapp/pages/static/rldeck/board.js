// Lays out a page's charts, links their cursors, and connects them to the page's one event stream.

import { Chart } from "./chart.js";
import { element } from "./plotting.js";
import { View } from "./view.js";

const RECONNECT_MS = 2000;
const MAX_SMALL_CHARTS = 60;

const described = () => JSON.parse(document.querySelector("#board script").textContent);
const setup = described();
const view = new View(setup.defaults);
const charts = new Map();
const keyOf = ({ name, env }) => JSON.stringify([name, env]);
const homes = new Map([[undefined, document.getElementById("main-charts")]]);
for (const section of setup.sections) {
  homes.set(section, element("div", { className: "charts small" }));
  document.getElementById("other-charts").append(element("section", { className: "stack" }, element("h3", { textContent: section }), homes.get(section)));
}

function arrange() {
  const { charts: all, version } = described();
  const [main, small] = [false, true].map((wanted) => all.filter((chart) => "section" in chart === wanted));
  const found = small.filter(({ name }) => name.toLowerCase().includes(view.get("find").toLowerCase()));
  const shown = [...main, ...found.slice(0, MAX_SMALL_CHARTS)];
  for (const description of shown) {
    if (!charts.has(keyOf(description))) charts.set(keyOf(description), new Chart(description, setup.url, view));
    charts.get(keyOf(description)).expect(description.points, version);
  }
  for (const [section, home] of homes) {
    const figures = shown.filter((chart) => chart.section === section).map((chart) => charts.get(keyOf(chart)).figure);
    if (figures.length !== home.children.length || figures.some((figure, index) => figure !== home.children[index])) {
      home.replaceChildren(...figures);
      if (section) home.parentElement.style.setProperty("--charts", figures.length);
    }
    if (section) home.parentElement.hidden = !figures.length;
  }
  const more = found.length > MAX_SMALL_CHARTS ? `These are ${MAX_SMALL_CHARTS} of ${found.length} metrics. Find the others by name.` : "";
  const none = small.length ? "No metric has that in its name." : "Losses, speed and other metrics appear here as they are reported.";
  document.getElementById("chart-count").textContent = found.length ? more : none;
}

let source = null;

function connect() {
  source?.close();
  // A browser has six connections to a host, so a hidden tab gives its own back.
  if (document.hidden) return;
  const own = (source = new EventSource(setup.stream));
  own.addEventListener("points", ({ data }) => {
    const slice = JSON.parse(data);
    for (const chart of charts.values()) if (chart.name === slice.name) chart.add(slice);
  });
  for (const kind of ["open", "cut", "reset"]) own.addEventListener(kind, () => charts.forEach((chart) => chart.restart()));
  own.addEventListener("error", () => {
    if (own.readyState === EventSource.CLOSED) setTimeout(() => own === source && connect(), RECONNECT_MS);
  });
}

addEventListener("pointermove", (event) => {
  const x = [...charts.values()].find((chart) => chart.plot.contains(event.target))?.xAt(event) ?? null;
  charts.forEach((chart) => chart.point(x));
});
document.addEventListener("refreshed", arrange);
view.addEventListener("change", arrange);
arrange();
if (setup.stream) {
  document.addEventListener("visibilitychange", connect);
  connect();
}
