// A list of options under a text field, after the ARIA combobox pattern. Free text stays allowed.
// It listens on the document, as a form's tabs may add and remove the field.

/** `fill` makes the list fit the typed text, and gives the option to begin on. It may take its time. */
export function combobox(selector, { fill, choose }) {
  const input = () => document.querySelector(selector);
  const list = () => document.getElementById(input().getAttribute("aria-controls"));
  const matches = () => [...list().children].filter((option) => !option.hidden);
  let active = null;
  let filling = null;

  function activate(option) {
    active?.removeAttribute("aria-selected");
    active = option;
    active?.setAttribute("aria-selected", "true");
    active?.scrollIntoView({ block: "nearest" });
    input().setAttribute("aria-activedescendant", active?.id ?? "");
  }

  function show(open, first = null) {
    filling = null;
    list().hidden = !open || !matches().length;
    input().setAttribute("aria-expanded", String(!list().hidden));
    activate(list().hidden ? null : first);
  }

  function open(text = "") {
    const filled = fill(list(), text);
    if (!(filled instanceof Promise)) return show(true, filled);
    const own = (filling = filled.then((first) => own === filling && show(true, first)));
  }

  function pick(option) {
    choose(option, input());
    show(false);
  }

  function onKey(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move) {
      if (list().hidden && !filling) open();
      const visible = matches();
      activate(visible.at(active ? (visible.indexOf(active) + move) % visible.length : Math.min(move, 0)));
    } else if (event.key === "Enter" && filling) filling.then(() => active && pick(active));
    else if (event.key === "Enter" && active) pick(active);
    else if (event.key === "Escape") show(false);
    else return;
    event.preventDefault();
  }

  const on = (type, within, handle) => document.addEventListener(type, (event) => input() && within().contains(event.target) && handle(event));
  on("click", input, () => open());
  on("input", input, () => open(input().value));
  on("focusout", input, () => show(false));
  on("keydown", input, onKey);
  // Or the field would lose focus, and close the list, before the click arrived.
  on("mousedown", list, (event) => event.preventDefault());
  on("click", list, ({ target }) => target.closest("[role=option]") && pick(target.closest("[role=option]")));
}
