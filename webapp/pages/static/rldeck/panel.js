// A card with one Plotly figure, which follows the theme and can be saved as a picture.

import { element, plain, plotlyLoaded, tokens } from "./plotting.js";

const OPTIONS = { displayModeBar: false, showTips: false, doubleClick: false };
const PICTURE = { width: 760, height: 440 };
// In pixels, to fit A4 and Letter.
const PRINTED_WIDTH = 660;

export class Panel {
  // Takes the theme's colours, and gives Plotly's data and layout, and notes for the reader.
  #make = null;
  #method = element("span", { className: "quiet method" });
  // The groups that stand out, if any do.
  highlighted = null;

  constructor({ name, title, heading = title, note, help_text: helpText, waiting }) {
    Object.assign(this, { name, title });
    this.plot = element("div", { className: "plot" });
    this.waiting = element("p", { className: "waiting quiet", textContent: waiting ?? "" });
    this.notes = element("div", { className: "notes help" });
    const save = (format) => element("button", { className: "small", textContent: format.toUpperCase(), ariaLabel: `Save ${title} as ${format.toUpperCase()}`, onclick: () => this.#save(format) });
    this.saves = element("span", { className: "saves", hidden: true }, save("svg"), save("png"));
    const named = element("span", {}, element("b", { textContent: heading }), " ", element("span", { className: "quiet", textContent: note ?? "" }), " ", this.#method);
    const help = element("p", { className: "help", textContent: helpText ?? "" });
    this.figure = element("figure", { className: "card chart" }, element("figcaption", {}, named, this.saves), this.plot, this.waiting, this.notes, help);
    this.figure.dataset.metric = name;
    new ResizeObserver(() => this.plot.data && this.plot.offsetWidth && Plotly.Plots.resize(this.plot)).observe(this.plot);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#make && this.show(this.#make));
    addEventListener("beforeprint", () => this.plot.data && this.#drawForPaper());
    addEventListener("afterprint", () => this.#make && this.show(this.#make));
  }

  async show(make) {
    this.#make = make;
    await plotlyLoaded();
    const { data, layout, notes = [], method = "" } = this.#make(tokens());
    this.#method.textContent = method;
    this.notes.textContent = notes.join("\n");
    this.waiting.hidden = data.length > 0;
    this.saves.hidden = !data.length;
    const { height, ...rest } = layout;
    if (height) this.plot.style.height = `${height}px`;
    const isFirst = !this.plot.data;
    if (data.length || this.plot.data) await Plotly.react(this.plot, data, rest, OPTIONS);
    if (isFirst && this.plot.data) this.#tellOfHovering();
    this.figure.dispatchEvent(new Event("shown", { bubbles: true }));
  }

  highlight(groups) {
    this.highlighted = groups;
    if (this.plot.data) this.show(this.#make);
  }

  // Of the curves at the pointer's x, the nearest.
  #tellOfHovering() {
    const tell = (detail) => this.figure.dispatchEvent(new CustomEvent("hovered", { bubbles: true, detail }));
    this.plot.on("plotly_hover", ({ points, yvals }) => {
      const distance = (point) => Math.abs(point.y - yvals?.[0]) || 0;
      tell(points.filter((point) => point.data.meta).sort((one, other) => distance(one) - distance(other))[0]?.data.meta.group);
    });
    this.plot.addEventListener("pointerleave", () => tell());
  }

  // In the light theme, and without what the reader has switched off.
  #onPaper() {
    const { data, layout } = this.#make(tokens(true));
    const hidden = new Set(this.plot.data.filter((trace) => trace.visible === "legendonly").map((trace) => trace.uid));
    return { data: data.filter((trace) => !hidden.has(trace.uid)), layout };
  }

  #drawForPaper() {
    const { data, layout } = this.#onPaper();
    Plotly.react(this.plot, data, { ...layout, width: PRINTED_WIDTH, height: this.plot.offsetHeight }, OPTIONS);
  }

  #save(format) {
    const figure = this.#onPaper();
    figure.layout = { ...figure.layout, title: { text: plain(this.title), x: 0.01, y: 0.985, yanchor: "top", font: { size: 14 } }, margin: { ...figure.layout.margin, t: 36 }, legend: { ...figure.layout.legend, y: 0, yref: "container" } };
    const filename = this.title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
    Plotly.downloadImage(figure, { format, filename, ...PICTURE, height: figure.layout.height ?? PICTURE.height, scale: format === "png" ? 3 : 1 });
  }
}
