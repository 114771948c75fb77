// The workspace's switches, buttons and forms. Each changes the URL, and has the page drawn from it again.

const byId = (id) => document.getElementById(id);
const sameContent = (one, other) => ["kind", "metrics", "against"].every((key) => String(one[key] ?? "") === String(other[key] ?? ""));

export function listenToForms(view, shownPanels) {
  function change(changes) {
    view.set(changes);
    dispatchEvent(new Event("outdated"));
  }
  listenToList(view, change);
  listenToGroups(view, change);
  listenToPanels(view, change, shownPanels);
}

function listenToList(view, change) {
  const form = byId("listing");
  const apply = () => change(Object.fromEntries([...new FormData(form)].map(([name, text]) => [name, text.trim()])));
  form.addEventListener("change", apply);
  // The cross in a search field changes nothing until the field is left.
  form.addEventListener("input", ({ target }) => !target.value && apply());
  form.addEventListener("submit", (event) => (event.preventDefault(), apply()));
  byId("experiments").addEventListener("click", ({ target }) => {
    const { experiment, switchAll, listed } = target.dataset;
    if (switchAll) change({ first: switchAll, on: "", off: "" });
    if (listed) change({ listed });
    if (!experiment) return;
    const isOn = target.ariaChecked !== "true";
    const ids = (name, wanted) => [...view.get(name).split(",").filter((id) => id && id !== experiment), ...(wanted ? [experiment] : [])].join();
    change({ on: ids("on", isOn), off: ids("off", !isOn) });
    target.ariaChecked = String(isOn);
  });
}

function listenToGroups(view, change) {
  const form = byId("groups");
  const list = form.querySelector("ol");
  form.addEventListener("beforetoggle", ({ newState }) => {
    if (newState !== "open") return;
    list.replaceChildren(...JSON.parse(byId("group-edits").textContent).map(({ label, name = "", colour = "" }) => {
      const row = form.querySelector("template").content.firstChild.cloneNode(true);
      Object.assign(row.querySelector("input"), { value: name, placeholder: label, ariaLabel: `Name of ${label}` });
      Object.assign(row.querySelector("select"), { value: colour, ariaLabel: `Colour of ${label}` });
      for (const button of row.querySelectorAll("button")) button.ariaLabel = `Move ${label} ${button.dataset.move}`;
      return Object.assign(row, { label });
    }));
  });
  list.addEventListener("click", ({ target }) => {
    // Its neighbour moves, so that the button keeps the focus.
    const row = target.closest("li");
    if (target.dataset.move === "up" && row.previousSibling) row.after(row.previousSibling);
    if (target.dataset.move === "down" && row.nextSibling) row.before(row.nextSibling);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const edits = new Map([...list.children].map((row) => {
      const [name, colour] = ["input", "select"].map((tag) => row.querySelector(tag).value.trim());
      return [row.label, { ...(name && { name }), ...(colour && { colour: Number(colour) }) }];
    }));
    // A group that is switched off keeps its edit.
    for (const [label, edit] of Object.entries(JSON.parse(view.get("groups") || "{}"))) if (!edits.has(label)) edits.set(label, edit);
    // By hand, as an object would put labels that are numbers first.
    change({ groups: `{${[...edits].map((pair) => pair.map((part) => JSON.stringify(part)).join(":")).join()}}` });
    form.hidePopover();
  });
  byId("default-groups").addEventListener("click", () => (change({ groups: "" }), form.hidePopover()));
}

function listenToPanels(view, change, shownPanels) {
  const form = byId("add-panel");
  const current = () => (view.get("panels") ? JSON.parse(view.get("panels")) : shownPanels());
  const keep = (panels) => change({ panels: JSON.stringify(panels) });
  byId("panels").addEventListener("click", ({ target }) => {
    if (!target.dataset.arrange) return;
    const shown = shownPanels()[[...document.querySelectorAll(".panel")].indexOf(target.closest(".panel"))];
    const panels = current();
    const index = panels.findIndex((panel) => sameContent(panel, shown));
    if (index < 0) return;
    const [panel] = panels.splice(index, 1);
    const place = { earlier: Math.max(index - 1, 0), later: index + 1, wide: index }[target.dataset.arrange];
    if (place !== undefined) panels.splice(place, 0, target.dataset.arrange === "wide" ? { ...panel, wide: !panel.wide } : panel);
    keep(panels);
  });
  form.addEventListener("change", () => {
    for (const part of form.querySelectorAll("[data-kinds]")) part.hidden = !part.dataset.kinds.includes(form.elements.kind.value);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const typed = new FormData(form);
    const kind = typed.get("kind");
    const panel = { kind, metrics: kind === "videos" ? [] : typed.getAll("metrics"), ...(kind === "scatter" && { against: typed.get("against") }) };
    const most = kind === "curves" ? Number(form.querySelector("[data-most-metrics]").dataset.mostMetrics) : 1;
    const faults = [
      kind === "curves" && !panel.metrics.length && "Tick a metric.",
      panel.metrics.length > most && `Tick ${most} at most.`,
      kind === "scatter" && !panel.against && "The runs that are on differ in no hyperparameter.",
      current().some((other) => sameContent(other, panel)) && "That panel is there already.",
    ];
    if ((form.querySelector(".error").textContent = faults.find(Boolean) ?? "")) return;
    keep([...current(), panel]);
    for (const box of form.querySelectorAll("input:checked")) box.checked = false;
    form.hidePopover();
  });
  byId("default-panels").addEventListener("click", () => (change({ panels: "" }), form.hidePopover()));
}
