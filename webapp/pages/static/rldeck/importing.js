// Sends the chosen logs to the API: as a dry run whenever the form changes, and for good on Import.

import { element } from "./plotting.js";
import { tar } from "./tar.js";

const form = document.getElementById("import");
const [folderInput, filesInput, status, button, results, passedOver, unknownReturn] = ["folder", "files", "import-status", "store", "imported", "passed-over", "unknown-return"].map((id) => document.getElementById(id));
const LOG_NAME = new RegExp(form.dataset.pattern, "i");
const NO_ANSWER = "The server did not answer, or a file has changed since it was chosen. Choose it again: nothing will be doubled.";
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const cell = (className, ...children) => element("td", { className }, ...children);
let latest = new AbortController();

function chosen() {
  const named = [...folderInput.files, ...filesInput.files].map((file) => [file.webkitRelativePath || file.name, file]);
  // A file that is no log goes in empty, only so that it is named.
  return named.filter(([path]) => !/\/\.|^\.[^/]*$/.test(path)).map(([path, file]) => [path, LOG_NAME.test(file.name) ? file : new Blob()]);
}

async function send(isDryRun) {
  latest.abort();
  const { signal } = (latest = new AbortController());
  const body = new FormData();
  for (const [name, value] of new FormData(form)) if (value.trim()) body.append(name, value);
  body.append("dry_run", isDryRun);
  body.append("archive", tar(chosen()), "logs.tar");
  status.textContent = isDryRun ? "Reading the logs…" : "Importing…";
  const headers = { "X-CSRFToken": document.querySelector("#act input").value };
  const reply = await fetch(form.action, { method: "POST", body, headers, signal }).then((response) => response.json()).catch(() => ({ detail: NO_ANSWER }));
  if (!signal.aborted) show(reply, isDryRun);
}

function row(run, isDryRun) {
  const name = run.id ? element("a", { className: "underlined", href: `runs/${run.id}`, textContent: run.path }) : run.path;
  const files = element("p", { className: "help", textContent: run.files.map((path) => path.split("/").at(-1)).join(", ") });
  const returns = Object.entries(run.returns).map(([ours, theirs]) => element("p", { textContent: ours === theirs ? ours : `${ours}: ${theirs}` }));
  const outcome = { created: `${isDryRun ? "A new run of" : "Imported"} ${counted(run.points, "point")}.`, extended: `${counted(run.points, "new point")}.`, unchanged: run.corrected.length ? "" : "Nothing new." }[run.outcome];
  return element(
    "tr",
    {},
    element("th", { className: "prose", scope: "row" }, name, files),
    ...[run.algorithm, run.env].map((label) => cell(label ? "" : "quiet", label ?? "unknown")),
    cell("end", String(run.seed ?? "")),
    cell("end", run.step.toLocaleString("en")),
    cell("prose", ...(returns.length ? returns : ["none of a known name"])),
    cell("prose", [outcome, ...run.corrected].join(" "), ...run.notes.map((note) => element("p", { className: "help", textContent: note }))),
  );
}

function show({ runs = [], passed_over: files = [], detail }, isDryRun) {
  const experiments = [...Map.groupBy(runs, (run) => run.experiment_number).values()];
  const heading = ([first, ...others]) => element("tr", { className: "group" }, element("th", { colSpan: 7, scope: "rowgroup", className: "prose" }, element("b", { textContent: first.experiment }), element("span", { className: "quiet", textContent: ` ${counted(others.length + 1, "run")}` })));
  const table = results.querySelector("table");
  table.replaceChildren(table.tHead, ...experiments.map((members) => element("tbody", {}, heading(members), ...members.map((run) => row(run, isDryRun)))));
  const byReason = Map.groupBy(files.toSorted((one, other) => other.is_fault - one.is_fault), (file) => file.reason);
  passedOver.querySelector("tbody").replaceChildren(...[...byReason].map(([reason, same]) => element("tr", {}, element("th", { className: "prose", scope: "row", textContent: same.map((file) => file.path).join(", ") }), cell(same[0].is_fault ? "prose" : "prose quiet", reason))));
  [results.hidden, passedOver.hidden] = [!runs.length, !files.length];
  offerMetrics(runs);
  const summary = `${counted(runs.length, "run")} in ${counted(experiments.length, "experiment")}`;
  status.textContent = detail ?? (!runs.length ? "None of these files is a log that can be read." : isDryRun ? `${summary}. Nothing is stored yet.` : `Imported ${summary}.`);
  form.inert = false;
  button.disabled = !runs.length && !detail;
}

function offerMetrics(runs) {
  const select = form.elements.return_metric;
  if (select.value) return;
  const names = [...new Set(runs.flatMap((run) => run.metrics))].sort();
  select.replaceChildren(select.options[0], ...names.map((name) => new Option(name, name)));
  unknownReturn.hidden = !names.length;
}

form.addEventListener("change", ({ target }) => {
  if (target.type === "file") {
    (target === folderInput ? filesInput : folderInput).value = "";
    form.elements.return_metric.value = "";
    button.disabled = true;
  }
  if (chosen().length) send(true);
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  form.inert = true;
  send(false);
});
