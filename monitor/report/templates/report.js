"use strict";
// Users' text reaches the page through textContent, and Plotly through plain().
const data = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#1c2430", "#7f2f00"];
const GREY = "#8a93a0";
const DAY = 864e5;
const $ = (id) => document.getElementById(id);
const plain = (text) => text.replace(/[&<>%]/g, (char) => `&#${char.charCodeAt(0)};`);
const short = (text) => (text.length > 34 ? `${text.slice(0, 22)}…${text.slice(-11)}` : text);
const known = (value) => (Number.isFinite(value) ? value : null);

function figure(value) {
  if (!Number.isFinite(value)) return "–";
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits).replace("-", "−");
}

async function unpacked(text, length) {
  const stream = new Blob([Uint8Array.from(atob(text), (char) => char.charCodeAt(0))]).stream();
  const planes = new Uint8Array(await new Response(stream.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
  const count = planes.length / 4;
  const numbers = new Float32Array(planes.map((_, k) => planes[(k % 4) * count + (k >> 2)]).buffer);
  return Array.from({ length: count / length }, (_, k) => Array.from(numbers.subarray(k * length, (k + 1) * length), known));
}

function layout(element) {
  return {
    height: element.clientWidth < 500 ? 300 : 310,
    margin: { l: 44, r: 8, t: 22, b: 28 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#566070" },
    xaxis: { type: "date", showgrid: false, hoverformat: "%a %-d %b %Y", automargin: true },
    yaxis: { gridcolor: "#e9ecf0", zerolinecolor: "#9aa3af", automargin: true, fixedrange: true },
    // A finger must scroll the page, not zoom a chart.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
}

function draw(element, chart) {
  let coloured = 0;
  const traces = chart.lines.flatMap((line) => {
    const colour = line.colour ?? (line.muted ? GREY : COLOURS[coloured++ % COLOURS.length]);
    const dots = line.y.length < 100 || line.y.filter((value) => value !== null).length < line.y.length / 2;
    const trace = {
      x: line.x ?? chart.x, y: line.y, name: plain(short(line.name)), mode: dots ? "lines+markers" : "lines",
      line: { color: colour, width: line.muted || !dots ? 1.3 : 2, dash: line.dashed ? "dot" : "solid" },
      marker: { size: 5, symbol: line.dashed ? "circle-open" : "circle" },
      yhoverformat: chart.percent ? ".1%" : ",.4~r", visible: line.hidden ? "legendonly" : true,
    };
    const edge = { x: trace.x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false, connectgaps: true };
    const band = line.low ? [{ ...edge, y: line.low }, { ...edge, y: line.high, fill: "tonexty", fillcolor: `${colour}22` }] : [];
    return [...band, trace];
  });
  const own = layout(element);
  if (chart.lines.length > 5) own.height += 110;
  const tall = { xref: "x", yref: "paper", y0: 0, y1: 1, layer: "below" };
  const noon = (day, side) => new Date(Date.parse(day) + (side * DAY) / 2).toISOString().slice(0, 16);
  const spans = chart.spans ?? [];
  own.shapes = spans.map((span) => ({
    ...tall, type: "rect", x0: noon(span.first, -1), x1: noon(span.last, 1), line: { width: 0 },
    fillcolor: span.quiet ? "rgba(138,147,160,0.13)" : "rgba(213,94,0,0.10)",
  }));
  own.annotations = spans.filter((span) => span.name).map((span) => ({
    x: noon(span.last, 1), y: 1, yref: "paper", xanchor: "right", yanchor: "bottom", text: span.name, showarrow: false, font: { size: 11 },
  }));
  Object.assign(own, { hovermode: "x unified", hoverlabel: { namelength: -1 }, showlegend: true, legend: { orientation: "h", x: 0, y: -0.17, yanchor: "top", traceorder: "normal" } });
  Object.assign(own.yaxis, { tickformat: chart.percent ? "~%" : "", rangemode: chart.zero ? "tozero" : "normal" });
  return Plotly.react(element, traces, own, { displayModeBar: false, responsive: true });
}

function fill(table, rows) {
  table.replaceChildren();
  rows.forEach((cells, place) => {
    const row = table.insertRow();
    for (const text of cells) row.appendChild(document.createElement(place ? "td" : "th")).textContent = text;
  });
}

// A chart in a closed fold has no width, so it is drawn when the fold opens.
function whenShown(element, action) {
  const fold = element.closest("details");
  if (fold && !fold.open) fold.addEventListener("toggle", action, { once: true });
  else return action();
}

async function showPerformance() {
  const table = data.performance.tables.find((each) => each.by === Number($("by").value) && each.every === $("every").value)
    ?? data.performance.tables.findLast((each) => each.by === Number($("by").value));
  $("every").value = table.every;
  const series = await unpacked(table.series, table.starts.length);
  const metrics = data.performance.metrics.length;
  const lines = table.values.flatMap((name, place) => {
    const at = 4 * (place * metrics + Number($("metric").value));
    const [y, low, high, estimated] = series.slice(at, at + 4);
    const look = { colour: COLOURS[(place + 1) % COLOURS.length], hidden: place >= 6 };
    const own = [{ name, y, ...look, ...(table.values.length === 1 && { low, high }) }];
    const guessed = estimated.some((value, k) => value !== null && y[k] === null);
    return guessed ? [...own, { name: `estimated: ${name}`, y: estimated, dashed: true, ...look }] : own;
  });
  await draw($("performance-chart"), { x: table.starts, lines, spans: data.spans });
}

async function showColumn() {
  const { days, columns, totals } = data.explorer;
  const asked = $("column").value.toLowerCase();
  const column = columns.find((each) => each.name === $("column").value) ?? columns.find((each) => each.name.toLowerCase().includes(asked));
  $("found").textContent = column ? column.name : "No feature or segment has that name.";
  $("column-view").hidden = !column;
  if (!column) return;
  const [[rows, labelled, loss, capped], [whole, ...split]] = await Promise.all([totals, column.series].map((text) => unpacked(text, days.length)));
  if (asked !== $("column").value.toLowerCase()) return;
  const count = column.values.length;
  const own = column.values.map((name, k) => ({
    name, rows: split[k], share: split[k].map((value, day) => value / rows[day]), loss: split[count + k], shap: split[2 * count + k],
  }));
  $("unsplit").hidden = count > 0;
  $("measure").querySelector("[value=shap]").disabled = !column.explained;
  if (!count) $("measure").value = "shap";
  else if (!column.explained && $("measure").value === "shap") $("measure").value = "loss";
  const measure = $("measure").value;
  const size = (value) => value.rows.reduce((sum, each) => sum + each, 0);
  const largest = own.toSorted((a, b) => size(b) - size(a)).slice(0, 6);
  const lines = own.map((value) => ({ name: value.name, y: value[measure], hidden: !largest.includes(value) && value.name[0] !== "(" }));
  lines.sort((a, b) => a.hidden - b.hidden);
  if (measure === "shap") lines.push({ name: "all rows", y: whole, muted: count > 0 });
  const chart = await draw($("column-chart"), { x: days, lines, percent: measure === "share", spans: data.spans });
  chart.removeAllListeners("plotly_click");
  chart.on("plotly_click", (click) => { $("day").value = click.points[0].x; showColumn(); });
  const day = days.indexOf($("day").value);
  $("day-total").textContent = day < 0 ? "" : !labelled[day] ? "This day has no labels."
    : `On this day ${figure(labelled[day])} rows have a label, and their loss is ${figure(loss[day])}.`;
  const shares = (share) => `${(100 * share).toFixed(1)}%`;
  fill($("day-table"), day < 0 ? [["The model has no rows on this day."]] : [
    ["Value", "Rows", "Share", "Capped loss", "SHAP loss"],
    ["all rows", figure(rows[day]), "100%", figure(capped[day]), figure(whole[day])],
    ...own.filter((value) => value.rows[day]).map((value) => [
      value.name, figure(value.rows[day]), shares(value.share[day]), figure(value.loss[day]), figure(value.shap[day]),
    ]),
  ]);
}

async function showHeat() {
  const { days, heat } = data.explorer;
  const own = layout($("heat"));
  Object.assign(own.yaxis, { autorange: "reversed", tickvals: heat.names.map((_, k) => k), ticktext: heat.names.map((name) => plain(short(name))), showgrid: false, zeroline: false });
  // Pale up to two standard deviations, so that everyday noise does not catch the eye.
  const colorscale = [[0, "#05467a"], [0.33, "#e6eef4"], [0.5, "#f7f7f7"], [0.67, "#f7ebe3"], [1, "#b04a00"]];
  const z = await unpacked(heat.series, days.length);
  const trace = { type: "heatmap", x: days, z, zmin: -6, zmax: 6, colorscale, showscale: false, hovertemplate: "%{x}<br>%{y}: %{z:+.1f} σ<extra></extra>" };
  await Plotly.react($("heat"), [trace], { ...own, plot_bgcolor: "#c9ced6" }, { displayModeBar: false, responsive: true });
}

for (const button of document.querySelectorAll("button.copy")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    // The clipboard API needs HTTPS, and a report is often served without it.
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
}

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const sections = [...document.querySelectorAll("main > section")];
  const here = sections.indexOf(document.activeElement.closest("main > section"));
  const next = sections[here + step];
  if (!next) return;
  location.hash = next.id;
  next.focus({ preventScroll: true });
});

async function start() {
  for (const element of document.querySelectorAll("[data-chart]")) {
    await whenShown(element, () => draw(element, data.charts[element.dataset.chart]));
  }
  if (data.performance) {
    for (const id of ["metric", "by", "every"]) $(id).addEventListener("change", showPerformance);
    await showPerformance();
  }
  if (data.explorer) {
    for (const id of ["column", "measure", "day"]) $(id).addEventListener("input", showColumn);
    await showColumn();
    await whenShown($("heat"), showHeat);
  }
  document.body.dataset.drawn = "";
}
start();
