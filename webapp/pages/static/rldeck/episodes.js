// Recorded episodes: a dataset's returns, and what each published version gets.

import { keepDrawn } from "./figure_set.js";
import { axis, layout } from "./plotting.js";

const fixed = (theme, text, options) => axis(theme, { title: { text, standoff: 6 }, fixedrange: true, ...options });

const bars = (histogram, theme) => ({
  data: histogram ? [{ ...histogram, type: "bar", marker: { color: theme.series[0], line: { color: theme.card, width: 1 } }, hovertemplate: "%{y} near %{x:.3~g}<extra></extra>" }] : [],
  layout: layout(theme, { xaxis: fixed(theme, "return", { showline: true, showgrid: false }), yaxis: fixed(theme, "episodes") }),
});

function means(versions, theme) {
  const trace = (key, name, colour, shift, symbol) => {
    const played = versions.filter((version) => version[key]);
    const column = (field) => played.map((version) => version[key][field]);
    const color = theme.series[colour];
    return {
      x: played.map(({ number }) => number + shift),
      y: column("mean"),
      customdata: played.map((version) => [version.number, version[key].episodes]),
      error_y: { array: column("margin"), color, thickness: 1.5, width: 3 },
      uid: key,
      name,
      mode: "markers",
      marker: { color, symbol, size: 9 },
      hovertemplate: "Version %{customdata[0]}: %{y:.3~g} on %{customdata[1]} episodes",
    };
  };
  const range = [versions[0]?.number - 0.5, versions.at(-1)?.number + 0.5];
  return {
    data: [trace("evaluation", "evaluation", 0, -0.06, "circle"), trace("exploring", "with noise", 1, 0.06, "diamond")].filter(({ x }) => x.length),
    layout: layout(theme, {
      showlegend: true,
      xaxis: fixed(theme, "version", { range, dtick: Math.ceil(versions.length / 15), showline: true, showgrid: false }),
      yaxis: fixed(theme, "return"),
    }),
  };
}

const waiting = "No episode has come yet.";
keepDrawn("#drawn script", ({ histogram, versions }) => [
  versions
    ? { name: "versions", title: "Return by version", note: "the mean, with its 95% interval", waiting, make: (theme) => means(versions, theme) }
    : { name: "returns", title: "Returns", note: "of all its episodes", waiting, make: (theme) => bars(histogram, theme) },
]);
