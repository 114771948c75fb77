// One metric's live chart. It fetches its curves while it is on screen and out of date, and adds the stream's points to them.

import { curveFigure } from "./curve_figure.js";
import { Panel } from "./panel.js";
import { element, plotlyLoaded } from "./plotting.js";
import { Tail } from "./tail.js";

const PAUSE_MS = { main: 200, small: 1500 };
const RETRY_MS = 1000;

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const pointsIn = (lines) => lines.reduce((sum, line) => sum + line.count, 0);

export class Chart extends Panel {
  #tail = new Tail();
  #cursor = element("i", { className: "cursor", hidden: true });
  #csv = element("a", { className: "button small", textContent: "CSV" });
  #fetched = null;
  #fetchedFor = null;
  #latest = null;
  #cuts = 0;
  #visible = false;
  #wanted = false;
  #working = false;
  #dragging = false;
  #hurry = () => {};

  constructor(description, url, view) {
    super(description);
    Object.assign(this, { url, view, awaited: this.waiting.textContent, env: description.env, metrics: description.metrics ?? [description.name], small: "section" in description, compact: "heading" in description });
    this.#csv.ariaLabel = `Save ${description.title} as CSV`;
    this.saves.append(this.#csv);
    this.plot.before(this.#cursor);
    new IntersectionObserver((entries) => {
      this.#visible = entries.at(-1).isIntersecting;
      if (this.#wanted) this.#changed();
    }).observe(this.figure);
    view.addEventListener("change", () => {
      this.#changed();
      this.#hurry();
    });
    this.plot.addEventListener("pointerdown", () => (this.#dragging = true));
    addEventListener("pointerup", () => (this.#dragging = false));
  }

  // What the database holds, by the page's last refresh.
  expect(points, version, url = this.url) {
    if (this.#latest?.points === points && this.#latest.version === version && this.url === url) return;
    if (this.url !== url) this.#hurry();
    this.url = url;
    this.#latest = { points, version };
    if (!this.#fetched) this.waiting.textContent = points ? "Loading…" : this.awaited;
    this.#changed();
  }

  get smoothing() {
    return this.#fetched?.smoothing ?? 0;
  }

  add(slice) {
    this.#tail.add(slice);
    if (this.view.raw) this.#changed();
  }

  // What came before a cut or a broken connection may no longer be part of the run.
  restart() {
    this.#tail.clear();
    this.#cuts++;
    this.#changed();
  }

  // The x under a pointer, or null outside the axes.
  xAt(pointer) {
    const box = this.#axes();
    if (!box || pointer.clientX < box.left || pointer.clientX > box.right) return null;
    const [left, right] = this.plot.layout.xaxis.range;
    return left + ((pointer.clientX - box.left) / box.width) * (right - left);
  }

  point(x) {
    const box = x !== null && this.#visible && this.#axes();
    const [left, right] = box ? this.plot.layout.xaxis.range : [];
    this.#cursor.hidden = !(x >= left && x <= right);
    if (this.#cursor.hidden) return;
    const card = this.figure.getBoundingClientRect();
    const across = box.left - card.left + ((x - left) / (right - left)) * box.width;
    this.#cursor.style.cssText = `left: ${across}px; top: ${box.top - card.top}px; height: ${box.height}px`;
  }

  #axes() {
    return this.plot.querySelector(".nsewdrag")?.getBoundingClientRect();
  }

  get #query() {
    return `${this.url}&${new URLSearchParams([...this.metrics.map((name) => ["name", name]), ["env", this.env]])}&${this.view.query}`;
  }

  async #changed() {
    this.#wanted = true;
    if (this.#working) return;
    this.#working = true;
    try {
      while (this.#wanted && this.#visible) {
        // The first drawing includes the start of Plotly, which says nothing of the next one's cost.
        const [started, weight] = [performance.now(), this.plot.data ? 3 : 0];
        // A redraw would take the zoom box from under the reader's hand.
        if (!this.#dragging) await this.#update();
        const rest = Math.max(PAUSE_MS[this.small ? "small" : "main"], weight * (performance.now() - started));
        await Promise.race([pause(rest), new Promise((resolve) => (this.#hurry = resolve))]);
      }
    } finally {
      this.#working = false;
    }
  }

  #current() {
    const lines = this.#tail.extended(this.#fetched.lines);
    const followed = this.view.raw && this.view.get("show") !== "groups";
    return followed ? { ...this.#fetched, lines } : this.#fetched;
  }

  #outOfDate(request) {
    if (request !== this.#fetchedFor || this.#fetched.version !== this.#latest.version) return true;
    const { points, lines, bands } = this.#fetched;
    const live = bands.length ? 0 : pointsIn(this.#current().lines) - pointsIn(lines);
    return this.#latest.points > points + live || (this.#latest.points < points && this.#fetched.after !== this.#latest);
  }

  async #update() {
    this.#wanted = false;
    const [query, request, after] = [this.#query, `${this.#query} ${this.#cuts}`, this.#latest];
    if (this.#outOfDate(request)) {
      const [reply] = await Promise.all([fetch(query), plotlyLoaded()]).catch(() => []);
      const body = await reply?.json().catch(() => null);
      if (request !== `${this.#query} ${this.#cuts}`) return this.#update();
      if (body) this.waiting.textContent = this.awaited;
      if (reply?.status === 422) return this.show(() => ({ data: [], layout: {}, notes: [body.detail] }));
      if (!reply?.ok || !body) return pause(RETRY_MS).then(() => (this.#wanted = true));
      [this.#fetched, this.#fetchedFor] = [{ ...body, after }, request];
      this.#csv.href = query.replace("?", ".csv?");
    }
    if (this.#dragging) return void (this.#wanted = true);
    const [chart, first] = [this.#current(), !this.plot.data];
    const options = { log: this.view.get("log"), ...this.view.zoomOf(this), small: this.small, compact: this.compact };
    await this.show((theme) => curveFigure(chart, { ...options, highlighted: theme.paper ? null : this.highlighted, revision: JSON.stringify(options) }, theme));
    if (first && this.plot.data) this.#listen();
  }

  #listen() {
    this.plot.on("plotly_doubleclick", () => this.view.unzoom());
    this.plot.addEventListener("dblclick", () => this.view.unzoom());
    this.plot.on("plotly_relayout", (change) => {
      const moved = (axis) => Object.keys(change).some((key) => key.startsWith(`${axis}.range`)) && this.plot.layout[axis].range;
      if (moved("xaxis") || moved("yaxis")) this.view.zoom(this, moved("xaxis"), moved("yaxis"));
    });
  }
}
