// A searchable list under a text field, after the ARIA combobox pattern. Free text stays allowed.
// It listens on the document, as the form's tabs add and remove the field.

const input = () => document.querySelector("[role=combobox]");
const list = () => document.getElementById(input().getAttribute("aria-controls"));
const matches = () => [...list().children].filter((option) => !option.hidden);
let active = null;

function activate(option) {
  active?.removeAttribute("aria-selected");
  active = option;
  active?.setAttribute("aria-selected", "true");
  active?.scrollIntoView({ block: "nearest" });
  input().setAttribute("aria-activedescendant", active?.id ?? "");
}

function show(open, search = "") {
  if (!list().children.length) list().append(document.getElementById("environment-options").content.cloneNode(true));
  for (const option of list().children) option.hidden = !option.dataset.value.toLowerCase().includes(search.trim().toLowerCase());
  list().hidden = !open || !matches().length;
  input().setAttribute("aria-expanded", String(!list().hidden));
  activate(search && !list().hidden ? matches().find((option) => option.dataset.value === search) ?? matches()[0] : null);
}

function choose(option) {
  input().value = option.dataset.value;
  input().dispatchEvent(new Event("input", { bubbles: true }));
  show(false);
}

function onKey(event) {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (move) {
    if (list().hidden) show(true);
    const visible = matches();
    activate(visible.at(active ? (visible.indexOf(active) + move) % visible.length : Math.min(move, 0)));
  } else if (event.key === "Enter" && active) choose(active);
  else if (event.key === "Escape") show(false);
  else return;
  event.preventDefault();
}

const on = (type, selector, handle) => document.addEventListener(type, (event) => event.target.closest?.(selector) && handle(event));
on("click", "[role=combobox]", () => show(true));
on("input", "[role=combobox]", () => show(true, input().value));
on("focusout", "[role=combobox]", () => show(false));
on("keydown", "[role=combobox]", onKey);
// Or the field would lose focus, and close the list, before the click arrived.
on("mousedown", "[role=listbox]", (event) => event.preventDefault());
on("click", "[role=option]", ({ target }) => choose(target.closest("[role=option]")));
