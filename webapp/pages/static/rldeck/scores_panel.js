// A workspace's table or scatter plots. Their scores change only when a run ends, so they are fetched then.

import { Panel } from "./panel.js";
import { element } from "./plotting.js";
import { scatterFigure } from "./scatter_figure.js";

export class ScoresPanel {
  plots = new Map();
  #wanted = null;
  #shown = null;
  #isFetching = false;

  async expect(body, url, version) {
    this.#wanted = { body, url, version };
    if (this.#isFetching || Object.entries(this.#wanted).every(([key, value]) => this.#shown?.[key] === value)) return;
    if (!body.children.length) body.append(element("p", { className: "quiet", textContent: "Loading…" }));
    const asked = this.#wanted;
    this.#isFetching = true;
    // After a failure, the page's next refresh asks again.
    const reply = await fetch(url).then((response) => (response.ok || response.status === 422 ? response.json() : null)).catch(() => null);
    this.#isFetching = false;
    if (!reply) return;
    this.#shown = asked;
    body.replaceChildren(...this.#parts(reply));
    body.dispatchEvent(new Event("shown", { bubbles: true }));
    if (this.#wanted.url !== url) this.expect(...Object.values(this.#wanted));
  }

  #parts({ detail, html, note, notes, plots }) {
    if (detail) return [element("p", { className: "quiet", textContent: detail })];
    if (html) {
      const table = new DOMParser().parseFromString(html, "text/html").body.firstChild;
      const [caption, warnings] = [element("p", { className: "help", textContent: note }), element("p", { className: "notes", textContent: notes.join("\n") })];
      return [element("div", { className: "scroll", tabIndex: 0 }, caption, table, warnings)];
    }
    return plots.map((plot) => {
      const description = { name: plot.against, title: `${plot.metric} against ${plot.against} on ${plot.env}`, heading: plot.env, waiting: "No run has a final score yet." };
      if (!this.plots.has(plot.env)) this.plots.set(plot.env, new Panel(description));
      const panel = this.plots.get(plot.env);
      panel.show((theme) => scatterFigure(plot, panel, theme));
      return panel.figure;
    });
  }
}
