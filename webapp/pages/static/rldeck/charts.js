// Connects a page's charts to its one event stream.

import { Chart } from "./chart.js";
import { Curve } from "./curve.js";

const RECONNECT_MS = 2000;
const MAIN = [
  { name: "episode/return", title: "Episode return", note: "each training episode", waiting: "The curve begins when the first episode ends." },
  { name: "eval/return", title: "Evaluation return", note: "mean, without exploration", waiting: "No evaluation yet." },
];
const NOT_WORTH_A_CHART = new Set(["eval/episodes"]);

const setup = JSON.parse(document.getElementById("chart-setup").textContent);
const charts = new Map();
let source = null;

function addChart(description) {
  const chart = new Chart({ ...description, unit: setup.unit });
  chart.curves = setup.runs.map((run) => new Curve(run, chart.name, () => chart.changed()));
  charts.set(chart.name, chart);
  return chart;
}

// Training's own figures come first, then time/ and system/.
const rank = (name) => `${["episode", "train", "time", "system"].indexOf(name.split("/")[0]) + 1 || 9}${name}`;

function discover(name) {
  if (!setup.everyMetric || charts.has(name) || NOT_WORTH_A_CHART.has(name)) return;
  const chart = addChart({ name, size: "small" });
  const others = document.getElementById("other-charts");
  others.insertBefore(chart.figure, [...others.children].find((figure) => rank(figure.dataset.metric) > rank(name)) ?? null);
  for (const curve of chart.curves) curve.load();
}

function restart(runId) {
  for (const chart of charts.values()) {
    for (const curve of chart.curves) if (!runId || curve.run.id === runId) curve.restart();
  }
}

async function discoverStored() {
  const reply = await fetch(`/api/v1/runs/${setup.runs[0].id}/series?limit=1000`);
  for (const { name } of (await reply.json()).items) discover(name);
}

function connect() {
  source?.close();
  // A browser has six connections to a host, so a hidden tab gives its own back.
  if (document.hidden) return;
  const own = (source = new EventSource(setup.stream));
  const on = (kind, handle) => own.addEventListener(kind, (event) => handle(JSON.parse(event.data)));
  // The stream owes a run's new points from its first `state` on, so that is when the history is fetched.
  const greeted = new Set();
  own.addEventListener("open", () => greeted.clear());
  on("state", ({ run }) => {
    if (greeted.has(run)) return;
    greeted.add(run);
    for (const chart of charts.values()) chart.curves.find((curve) => curve.run.id === run)?.load();
    if (setup.everyMetric) discoverStored();
  });
  on("points", (slice) => {
    discover(slice.name);
    charts.get(slice.name)?.curves.find((curve) => curve.run.id === slice.run)?.add(slice);
  });
  on("cut", ({ run }) => restart(run));
  on("reset", () => restart());
  own.addEventListener("error", () => {
    if (own.readyState === EventSource.CLOSED) setTimeout(() => own === source && connect(), RECONNECT_MS);
  });
}

for (const description of MAIN) document.getElementById("main-charts").append(addChart({ ...description, size: "large" }).figure);
document.addEventListener("visibilitychange", connect);
connect();
