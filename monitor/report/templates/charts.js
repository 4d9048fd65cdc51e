"use strict";
// Draws the report's charts as SVG: lines, dots, heat and flow. Users' text reaches the page as text nodes alone.
const COLOURS = ["#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#1c2430", "#7f2f00"];
const [INK, GREY, FAINT] = ["#1c2430", "#8a93a0", "#e9ecf0"];
const DAY = 864e5;
const LETTER = 6.6; // the width of a character in an axis's type, in pixels
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

function add(parent, tag, attributes = {}, text = "") {
  const isSvg = tag === "svg" || parent instanceof SVGElement;
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

async function unpacked(text, length) {
  const stream = new Blob([Uint8Array.from(atob(text), (char) => char.charCodeAt(0))]).stream();
  const planes = new Uint8Array(await new Response(stream.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
  const count = planes.length / 4;
  const numbers = new Float32Array(planes.map((_, k) => planes[(k % 4) * count + (k >> 2)]).buffer);
  const all = Array.from(numbers, (value) => (Number.isFinite(value) ? value : null));
  length ??= count / 2;
  return Array.from({ length: count / length }, (_, k) => all.slice(k * length, (k + 1) * length));
}

// Three digits; more only where `scale`, such as the step between ticks, needs them.
function figure(value, scale = Infinity) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  const digits = Math.min(7, Math.max(3, Math.floor(Math.log10(size / scale)) + 2 || 3));
  if (size >= 1e12 || (size && size < 1e-5)) return value.toExponential(1).replaceAll("-", "−");
  const options = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return (value + 0).toLocaleString("en", options).replace("-", "−");
}

const share = (value) => (Number.isFinite(value) ? `${figure(Number((100 * value).toPrecision(Math.abs(value) < 0.1 ? 2 : 3)))}%` : "–");
const short = (text, most = 34) => (text.length > most ? `${text.slice(0, most - 12)}…${text.slice(-11)}` : text);
const linear = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);

function dayWords(time, withYear = true) {
  const day = new Date(time);
  return `${day.getUTCDate()} ${MONTHS[day.getUTCMonth()]}${withYear ? ` ${day.getUTCFullYear()}` : ""}`;
}

function roundTicks(low, high, count, percent = false) {
  const rough = (high - low) / count || 1;
  const step = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough);
  const first = Math.ceil(low / step - 1e-9);
  const ticks = Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, k) => (first + k) * step);
  return ticks.map((tick) => [tick, percent ? `${figure(100 * tick, 100 * step)}%` : figure(tick, step)]);
}

function dayTicks(first, last, width) {
  const apart = (last - first) / DAY / Math.max(1, width / 85);
  const [days, months] = [[1, 2, 4, 7, 14].find((each) => each >= apart), [1, 2, 3, 6].find((each) => 30 * each >= apart)];
  const ticks = [];
  for (let time = Math.ceil(first / DAY) * DAY; time <= last; time += DAY) {
    const day = new Date(time);
    const month = 12 * day.getUTCFullYear() + day.getUTCMonth();
    if (days && (time / DAY - 4) % days === 0) ticks.push([time, dayWords(time, !ticks.length)]); // day 4 is a Monday
    if (!days && day.getUTCDate() === 1 && month % (months ?? 12 * Math.ceil(apart / 365)) === 0) ticks.push([time, dayWords(time).slice(2)]);
  }
  return ticks;
}

const widest = (ticks) => (ticks.length ? 14 + LETTER * Math.max(...ticks.map(([, label]) => label.length)) : 2);

// The box is {left, right, top, bottom} in pixels, and a tick is [value, label].
function axes(svg, box, x, xTicks, y, yTicks, labelsY = true) {
  for (const [value, label] of yTicks) {
    add(svg, "line", { x1: box.left, x2: box.right, y1: y(value), y2: y(value), stroke: label === "0" || label === "0%" ? GREY : FAINT });
    if (labelsY) add(svg, "text", { x: box.left - 6, y: y(value) + 4, "text-anchor": "end" }, label);
  }
  let free = -Infinity;
  for (const [value, label] of xTicks) {
    const half = (LETTER * label.length) / 2;
    const middle = Math.max(half, Math.min(x(value), box.right - half + 4));
    if (box.slanted) {
      add(svg, "text", { transform: `translate(${x(value) + 4} ${box.bottom + 10}) rotate(-50)`, "text-anchor": "end" }, label);
    } else if (middle - half > free) {
      add(svg, "line", { x1: x(value), x2: x(value), y1: box.bottom, y2: box.bottom + 4, stroke: GREY });
      add(svg, "text", { x: middle, y: box.bottom + 17, "text-anchor": "middle" }, label);
      free = middle + half + 4;
    }
  }
}

function legendEntry(legend, tag, name, colour, dashed = false) {
  const entry = add(legend, tag, { title: name });
  add(entry, "i", { style: `color: ${colour}`, class: dashed ? "dashed" : "" });
  entry.append(short(name, 48));
  return entry;
}

function showTip(element, event, heading, lines) {
  const tip = element.querySelector(".tip") ?? add(element, "div", { class: "tip" });
  tip.replaceChildren();
  add(tip, "b", {}, heading);
  for (const [text, colour] of lines) legendEntry(tip, "div", text, colour);
  const at = event.clientX - element.getBoundingClientRect().left;
  tip.style.left = `${Math.max(0, at > element.clientWidth / 2 ? at - tip.offsetWidth - 14 : at + 14)}px`;
}

// A line breaks at a missing value, and where far more time than usual passes between two points.
function pieces(times, values) {
  const steps = times.slice(1).map((time, k) => time - times[k]).sort((a, b) => a - b);
  const found = [];
  values.forEach((value, k) => {
    if (value === null) return;
    if (!k || values[k - 1] === null || times[k] - times[k - 1] > 3.5 * steps[steps.length >> 1]) found.push([]);
    found.at(-1).push(k);
  });
  return found;
}

// `chart` has x (days), lines ({name, y}), spans, and optionally percent, zero, weekly, marked and onDay.
function drawLines(element, chart, width) {
  const view = (element.view ??= { zoom: null, flipped: new Set() });
  const times = chart.x.map((day) => Date.parse(day));
  const [first, last] = view.zoom ?? [times[0] - DAY / 2, times.at(-1) + DAY / 2];
  const inView = (k) => times[k] >= first && times[k] <= last;
  let coloured = 0;
  const lines = chart.lines.map((line) => ({
    ...line,
    colour: line.colour ?? (line.muted ? GREY : line.dashed ? INK : COLOURS[coloured++ % COLOURS.length]),
    hidden: Boolean(line.hidden) !== view.flipped.has(line.name),
  }));
  const shown = lines.filter((line) => !line.hidden);
  const seen = (values) => values.filter((value, k) => value !== null && inView(k));
  const values = [...shown.flatMap((line) => seen(line.y)), ...(chart.zero ? [0] : [])];
  let [low, high] = values.length ? [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b))) : [0, 1];
  const room = (high - low) * (shown.some((line) => line.low) ? 0.2 : 0.06) || Math.abs(high) / 10 || 1;
  [low, high] = [low >= 0 ? Math.max(0, low - room) : low - room, high + room];
  const yTicks = roundTicks(low, high, 5, chart.percent);
  const box = { left: widest(yTicks), right: width - 6, top: 18, bottom: 230 };
  const [x, y] = [linear(first, last, box.left, box.right), linear(low, high, box.bottom, box.top)];
  const svg = add(element, "svg", { width, height: box.bottom + (chart.weekly ? 38 : 24), role: "img", "aria-label": element.dataset.title });
  let free = -Infinity;
  for (const span of chart.spans?.toSorted((a, b) => a.first.localeCompare(b.first)) ?? []) {
    const [from, to] = [Math.max(box.left, x(Date.parse(span.first) - DAY / 2)), Math.min(box.right, x(Date.parse(span.last) + DAY / 2))];
    if (to <= from) continue;
    add(svg, "rect", { x: from, width: to - from, y: box.top, height: box.bottom - box.top, fill: span.quiet ? "#8a93a022" : "#d55e001a" });
    const at = Math.min(from, box.right - LETTER * span.name.length);
    if (at > free) free = at + LETTER * add(svg, "text", { x: at, y: box.top - 5 }, span.name).textContent.length;
  }
  axes(svg, box, x, dayTicks(first, last, box.right - box.left), y, yTicks);
  if (chart.weekly) add(svg, "text", { x: box.left, y: box.bottom + 33 }, "Each point is the week of that Monday");
  const size = { x: box.left, y: box.top, width: box.right - box.left, height: box.bottom - box.top };
  const plot = add(svg, "svg", { ...size, viewBox: Object.values(size).join(" ") }); // which clips
  const point = (k, value) => `${x(times[k]).toFixed(1)},${y(value).toFixed(1)}`;
  const isSparse = times.filter((_, k) => inView(k)).length < size.width / 9;
  for (const line of shown.toReversed()) {
    for (const piece of line.low ? pieces(times, line.low) : []) {
      const outline = [...piece.map((k) => point(k, line.low[k])), ...piece.toReversed().map((k) => point(k, line.high[k]))];
      add(plot, "polygon", { points: outline.join(" "), fill: `${line.colour}22` });
    }
    const parts = pieces(times, line.y);
    const look = { fill: "none", stroke: line.colour, "stroke-linecap": "round", "stroke-linejoin": "round" };
    const path = parts.map((piece) => `M${piece.map((k) => point(k, line.y[k])).join(" ")}`).join("");
    add(plot, "path", { ...look, d: path, "stroke-width": line.muted ? 1.2 : 1.7, "stroke-dasharray": line.dashed ? "2 4" : "none" });
    const dotted = parts.filter((piece) => piece.length === 1 || (isSparse && !line.dashed)).flat();
    add(plot, "path", { ...look, d: dotted.map((k) => `M${point(k, line.y[k])}h0`).join(""), "stroke-width": 4.5 });
  }
  const upright = (time, stroke) => add(plot, "line", { x1: x(time), x2: x(time), y1: box.top, y2: box.bottom, stroke });
  if (chart.marked) upright(Date.parse(chart.marked), INK);

  const [cursor, brush] = [upright(first, "none"), add(plot, "rect", { y: box.top, height: size.height, fill: "#0072b222" })];
  const pixel = (event) => Math.max(box.left, Math.min(box.right, event.clientX - svg.getBoundingClientRect().left));
  const timeAt = linear(box.left, box.right, first, last);
  const nearest = (time) => times.reduce((best, each, k) => (Math.abs(each - time) < Math.abs(times[best] - time) ? k : best), 0);
  let pressed = null;
  svg.onpointermove = (event) => {
    const k = nearest(timeAt(pixel(event)));
    for (const [name, value] of [["x1", x(times[k])], ["x2", x(times[k])], ["stroke", GREY]]) cursor.setAttribute(name, value);
    const words = (value) => (chart.percent ? share(value) : figure(value, (high - low) / 10));
    const known = shown.filter((line) => line.y[k] !== null).slice(0, 12);
    const heading = `${chart.weekly ? "Week of " : ""}${dayWords(times[k])}`;
    showTip(element, event, heading, known.map((line) => [`${short(line.name)}: ${words(line.y[k])}`, line.colour]));
    if (pressed === null) return;
    brush.setAttribute("x", Math.min(pressed, pixel(event)));
    brush.setAttribute("width", Math.abs(pressed - pixel(event)));
  };
  svg.onpointerleave = () => {
    element.querySelector(".tip")?.remove();
    cursor.setAttribute("stroke", "none");
  };
  // A finger must scroll the page, not zoom a chart.
  svg.onpointerdown = (event) => {
    pressed = event.pointerType === "mouse" && !event.button ? pixel(event) : null;
    if (pressed !== null) svg.setPointerCapture(event.pointerId);
  };
  svg.onpointerup = (event) => {
    const ends = [pressed ?? pixel(event), pixel(event)].sort((a, b) => a - b);
    pressed = null;
    if (ends[1] - ends[0] < 8) return chart.onDay?.(chart.x[nearest(timeAt(ends[0]))]);
    view.zoom = [timeAt(ends[0]), Math.max(timeAt(ends[1]), timeAt(ends[0]) + 2 * DAY)];
    redraw(element);
  };

  const legend = add(element, "div", { class: "legend" });
  if (view.zoom) add(legend, "button", { class: "reset" }, "Show all days").onclick = () => ((view.zoom = null), redraw(element));
  lines.forEach((line, place) => {
    const entry = legendEntry(legend, "button", line.name, line.colour, line.dashed);
    entry.setAttribute("aria-pressed", !line.hidden);
    entry.onclick = () => {
      if (!view.flipped.delete(line.name)) view.flipped.add(line.name);
      redraw(element);
      element.querySelectorAll("[aria-pressed]")[place].focus();
    };
  });
}

// Panels side by side, on the same axes. With `dot`, its size in the axes' units, both axes have one scale.
function drawDots(element, chart, width) {
  const within = (axis, count) => (axis.ticks ?? roundTicks(axis.low, axis.high, count)).filter(([at]) => at >= axis.low && at <= axis.high);
  const yTicks = within(chart.y, 4);
  const [left, top] = [widest(yTicks), chart.panels[0].title ? 20 : 4];
  const across = Math.min((width - left) / chart.panels.length, chart.dot ? 300 : Infinity) - 8;
  const xTicks = within(chart.x, Math.max(2, across / 70));
  const slanted = Boolean(chart.panels[0].means?.length) && widest(xTicks) * xTicks.length > across;
  const below = (slanted ? 0.8 * widest(xTicks) + 8 : xTicks.length ? 22 : 2) + (chart.x.title ? 18 : 0);
  const unit = across / (chart.x.high - chart.x.low);
  const bottom = top + (chart.dot ? unit * (chart.y.high - chart.y.low) : chart.height - 50);
  const svg = add(element, "svg", { width, height: bottom + below, role: "img", "aria-label": element.dataset.title });
  chart.panels.forEach((panel, place) => {
    const box = { left: left + place * (across + 8), top, bottom, slanted };
    box.right = box.left + across;
    const [x, y] = [linear(chart.x.low, chart.x.high, box.left, box.right), linear(chart.y.low, chart.y.high, bottom, top)];
    axes(svg, box, x, xTicks, y, yTicks, !place);
    if (!panel.means && xTicks.length) add(svg, "line", { x1: x(0), x2: x(0), y1: top, y2: bottom, stroke: GREY });
    add(svg, "text", { x: box.left + across / 2, y: 12, "text-anchor": "middle", class: "strong" }, short(panel.title, Math.max(16, Math.floor(across / 7))));
    const [stepX, stepY] = [linear(0, chart.steps, box.left, box.right), linear(0, chart.steps, bottom, top)];
    for (const { colour, dots: [xs, ys] } of panel.groups) {
      const path = xs.map((each, k) => `M${stepX(each).toFixed(1)},${stepY(ys[k]).toFixed(1)}h0`).join("");
      add(svg, "path", { d: path, stroke: colour, "stroke-linecap": "round", "stroke-width": chart.dot ? chart.dot * unit : 3, opacity: chart.dot ? 1 : 0.75 });
    }
    for (const [at, mean] of panel.means ?? []) add(svg, "line", { x1: x(at - 0.4), x2: x(at + 0.4), y1: y(mean), y2: y(mean), stroke: INK, "stroke-width": 2 });
  });
  const half = (LETTER * chart.x.title.length) / 2;
  add(svg, "text", { x: Math.min((left + width) / 2, width - half), y: bottom + below - 4, "text-anchor": "middle" }, chart.x.title);
  const legend = add(element, "div", { class: "legend round" });
  for (const [name, colour] of chart.legend) legendEntry(legend, "span", name, colour);
}

// Pale up to two standard deviations, so that everyday noise does not catch the eye.
function heatColour(z) {
  const strength = Math.abs(z) < 2 ? Math.abs(z) / 20 : Math.min(1, 0.1 + (Math.abs(z) - 2) / 4.4);
  const mixed = (z > 0 ? [176, 74, 0] : [5, 70, 122]).map((full) => Math.round(247 + (full - 247) * strength));
  return z === null ? "#c9ced6" : `rgb(${mixed})`;
}

function drawHeat(element, chart, width) {
  const times = chart.x.map((day) => Date.parse(day));
  const names = chart.names.map((name, row) => [row + 0.5, short(name, width < 500 ? 16 : 30)]);
  const box = { left: widest(names), right: width - 6, top: 0, bottom: 22 * names.length };
  const [x, y] = [linear(times[0] - DAY / 2, times.at(-1) + DAY / 2, box.left, box.right), (row) => 22 * row];
  const svg = add(element, "svg", { width, height: box.bottom + 24, role: "img", "aria-label": element.dataset.title });
  axes(svg, box, x, dayTicks(times[0], times.at(-1), box.right - box.left), y, names);
  const ends = [...times.slice(1), times.at(-1) + DAY].map((time) => x(time - DAY / 2));
  chart.z.forEach((own, row) => own.forEach((z, k) => {
    const from = x(times[k] - DAY / 2);
    add(svg, "rect", { x: from, width: ends[k] - from, y: y(row), height: 21, fill: heatColour(z), "shape-rendering": "crispEdges" });
  }));
  svg.onpointermove = (event) => {
    const corner = svg.getBoundingClientRect();
    const [k, row] = [ends.findIndex((end) => end > event.clientX - corner.left), Math.floor((event.clientY - corner.top) / 22)];
    const z = chart.z[row]?.[k];
    if (z !== undefined) showTip(element, event, dayWords(times[k]), [[`${chart.names[row]}: ${z === null ? "no labels" : `${z.toFixed(1)} σ`}`, heatColour(z)]]);
  };
  svg.onpointerleave = () => element.querySelector(".tip")?.remove();
}

// One node a line, with the credit that begins in it. Causes come in at the left; the model is at the right.
function drawFlow(element, chart, room) {
  const [width, step] = [Math.min(room, 480), 54];
  const [left, right, model, height] = [0.28 * width, 0.76 * width, width - 24, step * Math.max(chart.nodes.length, 2)];
  const svg = add(element, "svg", { width, height, role: "img", "aria-label": element.dataset.title });
  const strongest = Math.max(...[...chart.nodes.map((node) => node[1]), ...chart.edges.map((edge) => edge[2])].map(Math.abs)) || 1;
  const counts = (credit) => Math.abs(credit) > 0.03 * strongest;
  const colourOf = (credit) => (counts(credit) ? COLOURS[credit > 0 ? 0 : 1] : GREY);
  const signed = (credit) => (Math.abs(credit) < 1e-3 * strongest ? "0" : `${credit > 0 ? "+" : ""}${figure(Number(credit.toPrecision(2)))}`);
  add(svg, "rect", { x: model, width: 24, height, fill: FAINT });
  add(svg, "text", { transform: `translate(${model + 16} ${height / 2}) rotate(-90)`, "text-anchor": "middle" }, "added loss");
  for (const [start, end, credit] of chart.edges) {
    const from = step * (start + 0.5) + (end === null ? 0 : 8);
    const [to, bend] = [end === null ? from : step * (end + 0.5) - 8, left * (0.55 - (0.7 * (end - start)) / chart.nodes.length)];
    const tip = (end === null ? model : left) - 8;
    const route = end === null ? `M${right},${from}H${tip}` : `M${left},${from}C${bend},${from} ${bend},${to} ${tip},${to}`;
    add(svg, "path", { d: route, fill: "none", stroke: colourOf(credit), "stroke-width": 1 + (4 * Math.abs(credit)) / strongest });
    add(svg, "path", { d: `M${tip},${to - 5}l8,5l-8,5z`, fill: colourOf(credit) });
    const at = end === null ? { x: (right + tip) / 2, y: from - 7 } : { x: (left + 3 * bend) / 4 + 4, y: from + 0.35 * (to - from) };
    if (counts(credit)) add(svg, "text", { ...at, "text-anchor": "middle", class: "halo" }, signed(credit));
  }
  svg.append(...svg.querySelectorAll(".halo")); // above all arrows
  chart.nodes.forEach(([name, credit], row) => {
    add(svg, "rect", { x: left, width: right - left, y: step * row + 7, height: step - 14, rx: 4, fill: "#fff", stroke: colourOf(credit), "stroke-width": counts(credit) ? 2 : 1 });
    add(svg, "text", { x: (left + right) / 2, y: step * row + 24, "text-anchor": "middle", class: "strong" }, name);
    add(svg, "text", { x: (left + right) / 2, y: step * row + 39, "text-anchor": "middle" }, `own part ${signed(credit)}`);
  });
}

function redraw(element) {
  element.drawnWidth = element.clientWidth;
  if (!element.drawnWidth) return;
  element.replaceChildren();
  ({ lines: drawLines, dots: drawDots, heat: drawHeat, flow: drawFlow })[element.chart.kind](element, element.chart, element.drawnWidth);
}

// A chart in a closed fold has no width, and is drawn when it gets one.
const resizes = new ResizeObserver((changes) => requestAnimationFrame(() => {
  for (const { target } of changes) if (target.clientWidth !== target.drawnWidth) redraw(target);
}));

async function draw(element, chart) {
  for (const group of chart.panels?.flatMap((panel) => panel.groups) ?? []) group.dots = await unpacked(group.places);
  element.chart = chart;
  redraw(element);
  resizes.observe(element);
}
