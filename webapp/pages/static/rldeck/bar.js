// The bar's menus, and its search box, which jumps to anything.

import { combobox } from "./combobox.js";
import { element } from "./plotting.js";

const box = document.querySelector("#search input");
const openMenus = () => document.querySelectorAll(".menu[open]");

for (const type of ["click", "focusin"]) {
  document.addEventListener(type, ({ target }) => openMenus().forEach((menu) => (menu.open = menu.contains(target))));
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    for (const menu of openMenus()) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  }
  const isTyping = event.target.matches("input, textarea, select");
  if (!box || !(event.ctrlKey || event.metaKey ? event.key === "k" : event.key === "/" && !isTyping)) return;
  event.preventDefault();
  box.focus();
  box.select();
});

let searching = new AbortController();

combobox("#search input", {
  async fill(list) {
    searching.abort();
    const { signal } = (searching = new AbortController());
    const reply = await fetch(`${box.dataset.url}?${new URLSearchParams({ text: box.value })}`, { signal }).then((response) => response.json()).catch(() => null);
    if (signal.aborted) return null;
    const places = reply?.places.length ? reply.places : [{ title: "", detail: reply ? "Nothing has that name or id." : "The server did not answer." }];
    list.replaceChildren(...places.map(({ title, detail, url }, index) => {
      return element("li", { id: `found-${index}`, role: "option", url }, title, " ", element("span", { className: "quiet", textContent: detail }));
    }));
    return list.firstChild;
  },
  choose: ({ url }) => url && location.assign(url),
});
