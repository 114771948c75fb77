// Sends the logs of each chosen folder to the API, one run at a time, and lists what came of each.

import { element } from "./plotting.js";

const form = document.getElementById("import");
const [folderInput, filesInput, status, results] = ["folder", "files", "import-status", "imported"].map((id) => document.getElementById(id));
const isLog = ({ name }) => !name.startsWith(".") && new RegExp(form.dataset.pattern, "i").test(name);

function folders() {
  // Files that were picked one by one all go, so that the server can say what is wrong with one.
  if (filesInput.files.length) return new Map([[form.elements.experiment.value.trim() || "imported", [...filesInput.files]]]);
  const logs = [...folderInput.files].filter(isLog).sort((one, other) => one.webkitRelativePath.localeCompare(other.webkitRelativePath));
  return Map.groupBy(logs, (file) => file.webkitRelativePath.slice(0, -file.name.length - 1));
}

async function send(folder, files) {
  const body = new FormData();
  for (const [name, value] of [...new FormData(form), ["folder", folder]]) if (value.trim()) body.append(name, value);
  for (const file of files) body.append("files", file, file.name);
  const headers = { "X-CSRFToken": document.querySelector("#act input").value };
  const reply = await fetch(form.action, { method: "POST", body, headers }).catch(() => null);
  return (await reply?.json().catch(() => null)) ?? { detail: "The server did not answer. Import again: nothing will be doubled." };
}

function describe({ run, outcome, points, notes, detail }) {
  if (!run) return [element("span", { className: "state failed", textContent: "not imported" }), ` ${detail}`];
  const summary = { created: `${points.toLocaleString("en")} points.`, extended: `${points.toLocaleString("en")} new points.`, unchanged: "Nothing new." }[outcome];
  return [element("a", { className: "underlined", href: `runs/${run.id}`, textContent: run.name }), ` ${[summary, ...notes].join(" ")}`];
}

folderInput.addEventListener("change", () => (filesInput.value = ""));
filesInput.addEventListener("change", () => (folderInput.value = ""));
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [all, rows, button] = [folders(), results.querySelector("tbody"), form.querySelector("button")];
  if (!all.size) return void (status.textContent = `Choose a folder that holds ${form.dataset.description}.`);
  rows.replaceChildren();
  button.disabled = true;
  let imported = 0;
  for (const [folder, files] of all) {
    status.textContent = `Importing ${rows.children.length + 1} of ${all.size}.`;
    const reply = await send(folder, files);
    imported += Boolean(reply.run);
    rows.append(element("tr", {}, element("th", { className: "prose", scope: "row", textContent: folder }), element("td", { className: "prose" }, ...describe(reply))));
    results.hidden = false;
  }
  status.textContent = `Imported ${imported} of ${all.size}.`;
  button.disabled = false;
});
