// Draws one metric's curves with Plotly. The reader's zoom survives updates, and is kept in the URL.

const PALETTE_SIZE = 8;
const DASHES = ["solid", "dash", "dot", "dashdot"];
const REDRAW_MS = { large: 200, small: 1500 };

const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

export class Chart {
  curves = [];
  #visible = false;
  #stale = true;
  #timer = null;

  constructor({ name, title, note, waiting, size, unit }) {
    Object.assign(this, { name, size, unit });
    this.figure = element("figure", { className: "card chart" });
    this.figure.dataset.metric = name;
    const caption = element("figcaption", { textContent: title ?? name });
    caption.append(element("span", { className: "quiet", textContent: note ?? "" }));
    this.plot = element("div", { className: "plot" });
    this.waiting = element("p", { className: "waiting quiet", textContent: waiting ?? "" });
    this.figure.append(caption, this.plot, this.waiting);

    new IntersectionObserver((entries) => {
      this.#visible = entries.at(-1).isIntersecting;
      if (this.#stale) this.changed();
    }).observe(this.figure);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.changed());
  }

  changed() {
    this.#stale = true;
    if (this.#visible) this.#timer ??= setTimeout(() => this.#draw(), this.plot.data ? REDRAW_MS[this.size] : 0);
  }

  async #draw() {
    this.#timer = null;
    this.#stale = false;
    const first = !this.plot.data;
    this.waiting.hidden = this.curves.some((curve) => curve.count);
    if (!this.waiting.hidden && first) return;
    const traces = this.curves.flatMap((curve) => this.#traces(curve));
    const options = { responsive: true, displayModeBar: false, showTips: false, doubleClick: "autosize" };
    await Plotly.react(this.plot, traces, this.#layout(), options);
    if (first) this.plot.on("plotly_relayout", () => this.#rememberZoom());
  }

  #traces({ run, steps, values }) {
    const color = token(`series-${run.seed % PALETTE_SIZE}`);
    const name = `seed ${run.seed}`;
    const dense = this.curves.some((curve) => curve.steps.length > 60);
    const shared = { name, legendgroup: name, uid: run.id };
    const line = {
      ...shared,
      x: steps,
      y: values.map((value) => (typeof value === "number" ? value : null)),
      mode: dense ? "lines" : "lines+markers",
      line: { color, width: dense ? 1.2 : 1.8, dash: DASHES[Math.floor(run.seed / PALETTE_SIZE) % DASHES.length] },
      marker: { size: 5 },
      opacity: this.curves.length > 1 ? 0.85 : 1,
      hovertemplate: "%{y:,.5~g} at %{x:,}",
    };
    const odd = [...values.keys()].filter((index) => typeof values[index] !== "number");
    if (!odd.length) return [line];
    // They have no height, so they are marked along the chart's edge.
    const marks = {
      ...shared,
      uid: `${run.id}-non-finite`,
      x: odd.map((index) => steps[index]),
      y: odd.map((index) => (values[index] === "-Infinity" ? 0.03 : 0.97)),
      text: odd.map((index) => values[index]),
      yaxis: "y2",
      mode: odd.length <= 10 ? "markers+text" : "markers",
      textposition: odd.map((index) => (values[index] === "-Infinity" ? "top center" : "bottom center")),
      marker: { color: token("bad"), symbol: "x", size: 9 },
      showlegend: false,
      hovertemplate: "%{text} at %{x:,}",
    };
    return [line, marks];
  }

  #layout() {
    const large = this.size === "large";
    const axis = { gridcolor: token("line"), zeroline: false, automargin: true, ticklabelstandoff: 4 };
    const zoom = new URLSearchParams(location.hash.slice(1)).get(this.name)?.split(",").map(Number);
    const range = (from) => (zoom?.length === 4 ? { range: zoom.slice(from, from + 2), autorange: false } : { autorange: true });
    return {
      uirevision: this.name,
      margin: { l: 44, r: 12, t: 8, b: large ? 44 : 26 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: token("sans"), size: 11.5, color: token("quiet") },
      hoverlabel: { bgcolor: token("card"), bordercolor: token("edge"), font: { color: token("text") } },
      showlegend: this.curves.length > 1,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      xaxis: { ...axis, ...range(0), showgrid: false, showline: true, linecolor: token("edge"), title: { text: large ? this.unit : "" } },
      yaxis: { ...axis, ...range(2) },
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    };
  }

  #rememberZoom() {
    const { xaxis, yaxis } = this.plot.layout;
    const zooms = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
    if (xaxis.autorange && yaxis.autorange) zooms.delete(this.name);
    else zooms.set(this.name, [...xaxis.range, ...yaxis.range].map((end) => Number(end.toPrecision(9))));
    history.replaceState(null, "", zooms.size ? `#${zooms}` : location.pathname + location.search);
  }
}
