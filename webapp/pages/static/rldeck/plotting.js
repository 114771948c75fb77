// What all Plotly figures share: colours from the stylesheet, and text that stays text.

export const element = (tag, properties = {}, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

let loading = null;

// Starting Plotly holds the page for half a second, so a chart asks for its curves first.
export function plotlyLoaded() {
  if (window.Plotly) return Promise.resolve();
  return (loading ??= new Promise((onload, onerror) => {
    document.head.append(element("script", { src: document.getElementById("plotly").href, onload, onerror }));
  }).finally(() => (loading = null)));
}

// With `paper`, the light colours whatever the reader's theme.
export function tokens(paper = false) {
  const probe = element("i", { className: paper ? "paper" : "", hidden: true });
  document.body.append(probe);
  const style = getComputedStyle(probe);
  const read = (name) => style.getPropertyValue(`--${name}`).trim();
  const named = ["text", "quiet", "line", "edge", "card", "bad", "sans"].map((name) => [name, read(name)]);
  const series = [0, 1, 2, 3, 4, 5, 6, 7].map((index) => read(`series-${index}`));
  probe.remove();
  return { ...Object.fromEntries(named), series, paper };
}

// Plotly reads some HTML, and %{...} in a hover template.
export const plain = (text) => text.replace(/\s+/g, " ").replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
export const clipped = (text, length) => plain(text.length > length ? `${text.slice(0, length - 1)}…` : text);

// A saved or printed picture has no hover to show the rest, so there a label is whole.
export const labelled = (text, length, theme) => (theme.paper ? (text.match(/.{1,80}(\s|$)|.{1,80}/gsu) ?? []).map(plain).join("<br>") : clipped(text, length));

// Names a trace's group, and fades it while others stand out.
export const inGroup = (trace, group, highlighted) => ({ ...trace, meta: { group }, opacity: (trace.opacity ?? 1) * (highlighted && !highlighted.includes(group) ? 0.12 : 1) });

export const faded = (hex, opacity) => `rgba(${[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16))},${opacity})`;

const DASHES = ["solid", "dash", "dashdot", "longdash"];

// Gives each further user of a colour another dash, so that no two curves look the same.
export function dashes() {
  const uses = new Map();
  return (colour) => DASHES[(uses.set(colour, (uses.get(colour) ?? -1) + 1).get(colour)) % DASHES.length];
}

export const axis = (theme, options) => ({ gridcolor: theme.line, linecolor: theme.edge, zeroline: false, automargin: true, ticklabelstandoff: 4, ...options });

export const layout = (theme, options) => ({
  margin: { l: 44, r: 16, t: 8, b: 28 },
  paper_bgcolor: theme.paper ? theme.card : "transparent",
  plot_bgcolor: "transparent",
  font: { family: theme.paper ? "Helvetica, Arial, sans-serif" : theme.sans, size: theme.paper ? 13 : 11.5, color: theme.paper ? theme.text : theme.quiet },
  hoverlabel: { bgcolor: theme.card, bordercolor: theme.edge, font: { color: theme.text }, namelength: -1 },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", maxheight: theme.paper ? 1 : 0.3, tracegroupgap: 0 },
  ...options,
});
