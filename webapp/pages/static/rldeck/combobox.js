// A searchable list under a text field, after the ARIA combobox pattern. Free text stays allowed.

const input = document.querySelector("[role=combobox]");
const list = document.getElementById(input.getAttribute("aria-controls"));
const options = [...list.children];
let active = null;

function activate(option) {
  active?.removeAttribute("aria-selected");
  active = option;
  active?.setAttribute("aria-selected", "true");
  active?.scrollIntoView({ block: "nearest" });
  input.setAttribute("aria-activedescendant", active?.id ?? "");
}

function show(open, search = "") {
  for (const option of options) option.hidden = !option.dataset.value.toLowerCase().includes(search.trim().toLowerCase());
  list.hidden = !open || options.every((option) => option.hidden);
  input.setAttribute("aria-expanded", String(!list.hidden));
  activate(search && !list.hidden ? matches().find((option) => option.dataset.value === search) ?? matches()[0] : null);
}

const matches = () => options.filter((option) => !option.hidden);

function choose(option) {
  input.value = option.dataset.value;
  input.dispatchEvent(new Event("input", { bubbles: true }));
  show(false);
}

input.addEventListener("click", () => show(true));
input.addEventListener("input", () => show(true, input.value));
input.addEventListener("blur", () => show(false));
input.addEventListener("keydown", (event) => {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (move) {
    if (list.hidden) show(true);
    const visible = matches();
    activate(visible.at(active ? (visible.indexOf(active) + move) % visible.length : Math.min(move, 0)));
  } else if (event.key === "Enter" && active) choose(active);
  else if (event.key === "Escape") show(false);
  else return;
  event.preventDefault();
});
// Or the field would lose focus, and close the list, before the click arrived.
list.addEventListener("mousedown", (event) => event.preventDefault());
list.addEventListener("click", ({ target }) => target.closest("[role=option]") && choose(target.closest("[role=option]")));
