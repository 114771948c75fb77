// Each task's return, before and after adaptation where there is any.

import { keepDrawn } from "./figure_set.js";
import { axis, layout } from "./plotting.js";

function byTask({ rows, has, kind }, theme) {
  const x = rows.map((row) => row.task);
  const dots = (key, name, marker) => ({ x, y: rows.map((row) => row[key]), uid: key, name, mode: "markers", marker: { size: 9, ...marker }, hovertemplate: "%{y:.3~g}" });
  const after = dots("return", has.return_before ? "after adaptation" : "return", { color: theme.series[0] });
  const before = dots("return_before", "before", { color: theme.quiet, symbol: "circle-open" });
  const links = { x: x.flatMap((task) => [task, task, null]), y: rows.flatMap((row) => [row.return_before, row.return, null]), uid: "links", mode: "lines", line: { color: theme.edge, width: 1.5 }, showlegend: false, hoverinfo: "skip" };
  return {
    data: !rows.length ? [] : has.return_before ? [links, before, after] : [after],
    layout: layout(theme, {
      showlegend: has.return_before,
      hovermode: "x unified",
      xaxis: axis(theme, { title: { text: `${kind} task`, standoff: 6 }, dtick: Math.ceil(rows.length / 20), showgrid: false, showline: true, fixedrange: true }),
      yaxis: axis(theme, { title: { text: "return" }, fixedrange: true }),
    }),
  };
}

keepDrawn("#by-task script", (tasks) => [{ name: "tasks", title: "Return by task", waiting: "No evaluation yet.", make: (theme) => byTask(tasks, theme) }]);
