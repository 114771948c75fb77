// The selection in the table of runs. It outlasts refreshes, sorting and paging, and fills the bar of actions.

const bar = document.getElementById("chosen");
const query = new URLSearchParams(location.search);
const filter = `${query.get("q") ?? ""} ${query.get("state") ?? ""}`;
const stored = JSON.parse(sessionStorage.getItem("selection"));
// Only the boxes that differ from the one above them: a run from its experiment, and that from all.
let picks = stored?.filter === filter ? stored.picks : {};

const boxes = () => [...document.querySelectorAll(".pick input")];
const isOn = (id, parents) => picks[[id, ...parents].find((one) => one in picks)]?.on ?? false;
const parentsOf = (box) => (box.id === "pick-all" ? [] : [box.dataset.within, "pick-all"].filter(Boolean));

function save() {
  sessionStorage.setItem("selection", JSON.stringify({ filter, picks }));
}

function show() {
  const all = document.getElementById("pick-all");
  for (const box of boxes()) {
    if (picks[box.id]) picks[box.id].runs = Number(box.dataset.runs ?? 1);
    const isMixed = Object.values(picks).some(({ parents }) => parents.includes(box.id));
    Object.assign(box, { checked: isOn(box.id, parentsOf(box)) && !isMixed, indeterminate: isMixed });
  }
  const chosen = Object.values(picks);
  const count = chosen.reduce((sum, { on, runs }) => sum + (on ? runs : -runs), 0);
  const ids = (wanted) => chosen.filter(wanted).map(({ value }) => value).join();
  const selection = {
    runs: ids(({ on, name }) => on && name === "runs"),
    experiments: ids(({ on, name }) => on && name === "experiments"),
    without: ids(({ on }) => !on),
    all: picks["pick-all"] ? "1" : "",
    q: chosen.some(({ name }) => name !== "runs") ? all?.dataset.scope ?? "" : "",
  };
  for (const [name, value] of Object.entries(selection)) {
    for (const form of [bar, document.getElementById("correct")]) form.elements[name].value = value;
  }
  for (const link of document.querySelectorAll("[data-chosen], #export a")) {
    const wanted = { format: new URLSearchParams(link.search).get("format"), ...selection };
    link.search = new URLSearchParams(Object.entries(wanted).filter(([, value]) => value));
  }
  const runs = `${count.toLocaleString("en")} run${count === 1 ? "" : "s"}`;
  if (document.getElementById("chosen-count").textContent !== runs) document.getElementById("chosen-count").textContent = runs;
  document.getElementById("delete-chosen").dataset.confirm = `Delete ${runs}? You can undo it for a week.`;
  bar.classList.toggle("read-only", !chosen.some(({ on, mayChange }) => on && mayChange));
  bar.hidden = count <= 0 || !all;
}

document.addEventListener("change", ({ target: box }) => {
  if (!box.closest(".pick")) return;
  const parents = parentsOf(box);
  picks = Object.fromEntries(Object.entries(picks).filter(([id, pick]) => id !== box.id && !pick.parents.includes(box.id)));
  if (box.checked !== isOn(box.id, parents)) picks[box.id] = { on: box.checked, name: box.name, value: box.value, parents, mayChange: "mayChange" in box.dataset };
  show();
  save();
});
document.addEventListener("done", () => {
  picks = {};
  save();
});
document.addEventListener("refreshed", show);
addEventListener("pageshow", show);
show();
