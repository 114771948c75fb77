// The selection in the table of runs. It outlasts the table's refreshes, and fills the bar of actions.

const bar = document.getElementById("chosen");
const ticked = new Set();

const boxes = (within = document) => [...within.querySelectorAll(".pick input")];
const groupOf = (box) => box.closest("tbody")?.querySelector('[name="experiments"]');
const tick = (box, on) => (on ? ticked.add(box.id) : ticked.delete(box.id));

function show() {
  const all = document.getElementById("pick-all");
  // A ticked experiment stands for its hidden runs too, and the box at the top for those on other pages.
  const everything = Boolean(all) && ticked.has(all.id);
  for (const box of boxes()) if (everything || ticked.has(groupOf(box)?.id)) ticked.add(box.id);
  for (const box of boxes()) box.checked = ticked.has(box.id);
  const chosen = everything ? [all] : boxes().filter((box) => box.checked && (box === groupOf(box) || !groupOf(box)?.checked));
  const count = chosen.reduce((sum, box) => sum + Number(box.dataset.runs ?? 1), 0);
  const ids = (name) => chosen.filter((box) => box.name === name).map((box) => box.value).join();
  const selection = { runs: ids("runs"), experiments: ids("experiments"), q: chosen.some((box) => box.name !== "runs") ? all.dataset.scope : "" };
  for (const [name, value] of Object.entries({ ...selection, all: everything ? "1" : "" })) {
    for (const form of [bar, document.getElementById("correct")]) form.elements[name].value = value;
  }
  for (const link of document.querySelectorAll("[data-chosen], #export a")) {
    const query = { format: new URLSearchParams(link.search).get("format"), ...selection };
    link.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  }
  const runs = `${count.toLocaleString("en")} run${count === 1 ? "" : "s"}`;
  if (document.getElementById("chosen-count").textContent !== runs) document.getElementById("chosen-count").textContent = runs;
  document.getElementById("delete-chosen").dataset.confirm = `Delete ${runs}? You can undo it for a week.`;
  bar.hidden = !count;
}

document.addEventListener("change", ({ target: box }) => {
  if (!box.closest(".pick")) return;
  const covered = box.id === "pick-all" ? boxes() : box === groupOf(box) ? boxes(box.closest("tbody")) : [box];
  if (box.id === "pick-all") ticked.clear();
  for (const other of covered) tick(other, box.checked);
  if (!box.checked) for (const id of ["pick-all", groupOf(box)?.id]) ticked.delete(id);
  show();
});
document.addEventListener("refreshed", show);
addEventListener("pageshow", show);
