// How the charts are drawn. It lives in the URL, and the form above the charts shows it.

import { HEIGHTS, heightsKey, zoomOf } from "./zoom.js";

const SENT = ["x", "smoothing", "left", "right", "show", "centre", "group", "by", "groups"];

export class View extends EventTarget {
  #form = document.getElementById("view");
  #slider = document.getElementById("smoothing-slider");
  #defaults;

  constructor(defaults) {
    super();
    this.#defaults = { x: "steps", smoothing: "0", centre: "iqm", ...defaults };
    this.#fill();
    this.#form.addEventListener("submit", (event) => event.preventDefault());
    document.addEventListener("input", ({ target }) => target.name === "find" && this.#read(target));
    this.#form.addEventListener("change", ({ target }) => this.#read(target));
    this.#slider.addEventListener("input", () => this.set({ smoothing: (1 - 10 ** -this.#slider.value).toFixed(3) * 1 }));
    document.getElementById("unzoom").addEventListener("click", () => this.unzoom());
  }

  get(name) {
    return new URLSearchParams(location.search).get(name) || this.#defaults[name] || "";
  }

  // What the server needs to know.
  get query() {
    return new URLSearchParams(SENT.map((name) => [name, this.get(name)]).filter(([, value]) => value)).toString();
  }

  // Raw points by step can be drawn as they arrive.
  get raw() {
    return this.get("x") === "steps" && Number(this.get("smoothing")) === 0 && !this.get("left") && !this.get("right");
  }

  // Of one chart.
  zoomOf(description) {
    return zoomOf(new URLSearchParams(location.search), description);
  }

  zoom(description, x, y) {
    const rounded = (end) => Number(end.toPrecision(9));
    this.set({ ...(x && { left: rounded(x[0]), right: rounded(x[1]) }), ...(y && { [heightsKey(description)]: y.map(rounded).join() }) });
  }

  unzoom(changes = {}) {
    this.set({ ...this.#withoutHeights(), left: "", right: "", ...changes });
  }

  set(changes) {
    const query = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries(changes)) {
      if (["", this.#defaults[name]].includes(String(value))) query.delete(name);
      else query.set(name, value);
    }
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
    for (const link of document.querySelectorAll("[data-keeps-view]")) link.search = query;
    this.#fill();
    this.dispatchEvent(new Event("change"));
  }

  #withoutHeights() {
    return Object.fromEntries([...new URLSearchParams(location.search).keys()].filter((name) => name.startsWith(HEIGHTS)).map((name) => [name, ""]));
  }

  #read(field) {
    if (!field.name || !field.reportValidity()) return;
    if (field.name === "x") this.unzoom({ x: field.value });
    else if (field.name === "log") this.set({ ...this.#withoutHeights(), log: field.checked ? "1" : "" });
    else this.set({ [field.name]: field.value });
  }

  #fill() {
    for (const field of this.#form.elements) {
      if (field.type === "checkbox") field.checked = Boolean(this.get(field.name));
      else if (field.name && field.value !== this.get(field.name)) field.value = this.get(field.name).replace(/^auto$/, "");
    }
    if (document.activeElement !== this.#slider) this.#slider.value = -Math.log10(1 - this.get("smoothing")) || 0;
    document.getElementById("unzoom").hidden = !(this.get("left") || this.get("right") || Object.keys(this.#withoutHeights()).length);
  }
}
