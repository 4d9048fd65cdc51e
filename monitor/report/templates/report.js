// The report's controls: performance, the picker, the buttons that copy, and the way around the page.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const count = (value) => Math.round(value).toLocaleString("en");

function fill(table, rows) {
  table.replaceChildren();
  rows.forEach((cells, place) => {
    const row = table.insertRow();
    for (const text of cells) add(row, place ? "td" : "th", {}, text);
  });
}

async function showPerformance() {
  const tables = data.performance.tables.filter((each) => each.by === Number($("by").value));
  const table = tables.find((each) => each.every === $("every").value) ?? tables.at(-1);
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
  await draw($("performance-chart"), { kind: "lines", x: table.starts, lines, spans: data.spans, weekly: table.every === "week" });
}

// People type "Room 6" for room_6.
function findColumn(typed) {
  const loose = (text) => text.toLowerCase().replace(/[\s_.-]+/g, "");
  const tests = [(name) => name === typed, (name) => loose(name) === loose(typed), (name) => loose(name).includes(loose(typed))];
  for (const test of tests) {
    const column = data.explorer.columns.find((each) => test(each.name));
    if (column) return column;
  }
}

// Which measures the column has. Until one is chosen, a number shows its range and a category its shares.
function chooseMeasure(column) {
  const has = { range: column.range, share: column.values.length, rows: column.values.length, loss: column.values.length, shap: column.explained };
  for (const option of $("measure").options) option.disabled = !has[option.value];
  $("measure").value = [$("measure").chosen, ...Object.keys(has)].find((name) => has[name]) ?? "share";
  return $("measure").value;
}

function rangeWords(column, range, day) {
  if (!("range" in column)) return "";
  const [median, low, high] = range?.map((series) => series[day]) ?? [null];
  if (median === null) return "Its median and range are not known: the day has no values of it, or its rows were not read. ";
  const words = (value) => figure(value, Number.isInteger(value) ? 10 : (high - low) / 10 || Infinity);
  return `Its median is ${words(median)}, and it runs from ${words(low)} to ${words(high)}. `;
}

async function showColumn() {
  const { days, totals } = data.explorer;
  const typed = $("column").value;
  const column = findColumn(typed);
  $("found").textContent = column ? column.name : "No feature or segment has that name.";
  $("column-view").hidden = !column;
  if (!column) return;
  const [[rows, labelled, loss, capped], [whole, ...split], range] = await Promise.all(
    [totals, column.series, column.range].map((text) => text && unpacked(text, days.length)),
  );
  if (typed !== $("column").value) return;
  const values = column.values.length;
  const own = column.values.map((name, k) => ({
    name, rows: split[k], share: split[k].map((value, day) => value / rows[day]), loss: split[values + k], shap: split[2 * values + k],
  }));
  $("unsplit").hidden = values > 0;
  const measure = chooseMeasure(column);
  const size = (value) => value.rows.reduce((sum, each) => sum + each, 0);
  const largest = own.toSorted((a, b) => size(b) - size(a)).slice(0, 6);
  const lines = measure === "range"
    ? ["median", "lowest", "highest"].map((name, k) => ({ name, y: range[k], muted: k > 0 }))
    : own.map((value) => ({ name: value.name, y: value[measure], hidden: !largest.includes(value) && value.name[0] !== "(" }));
  lines.sort((a, b) => Boolean(a.hidden) - Boolean(b.hidden));
  if (measure === "shap") lines.push({ name: "all rows", y: whole, muted: values > 0 });
  const element = $("column-chart");
  if (element.chart?.column !== column) element.view?.flipped.clear();
  const onDay = (day) => (($("day").value = day), showColumn());
  await draw(element, { kind: "lines", column, x: days, lines, percent: measure === "share", zero: measure === "share" || measure === "rows", spans: data.spans, marked: $("day").value, onDay });
  const day = days.indexOf($("day").value);
  const judged = labelled[day] ? `${count(labelled[day])} rows have a label, and their loss is ${figure(loss[day])}.` : "No row has a label.";
  $("day-total").textContent = day < 0 ? "" : `${dayWords(Date.parse(days[day]))}: ${rangeWords(column, range, day)}${judged}`;
  fill($("day-table"), day < 0 ? [["The model has no rows on this day."]] : [
    ["Value", "Rows", "Share", "Capped loss", "SHAP loss"],
    ["all rows", count(rows[day]), "100%", figure(capped[day]), figure(whole[day])],
    ...own.filter((value) => value.rows[day]).map((value) => [
      value.name, count(value.rows[day]), share(value.share[day]), figure(value.loss[day]), figure(value.shap[day]),
    ]),
  ]);
}

// The clipboard API needs HTTPS, and a report is often served without it.
function copy(button) {
  const write = (event) => {
    event.clipboardData.setData("text/plain", JSON.parse(button.dataset.copy));
    event.preventDefault();
  };
  document.addEventListener("copy", write);
  getSelection().selectAllChildren(button.previousElementSibling);
  const done = document.execCommand("copy");
  document.removeEventListener("copy", write);
  if (done) getSelection().removeAllRanges();
  button.textContent = done ? "Copied" : "Selected";
}

const stops = [...document.querySelectorAll("nav a")].map((link) => ({ link, target: $(link.hash.slice(1)) }));
const BELOW_BAR = 72;

// The last section that begins at or above the top of the window.
function currentStop() {
  return Math.max(0, stops.findLastIndex(({ target }) => target.getBoundingClientRect().top <= BELOW_BAR));
}

function markCurrent() {
  const here = stops[currentStop()]?.link;
  if (!here || here.hasAttribute("aria-current")) return;
  document.querySelector("nav [aria-current]")?.removeAttribute("aria-current");
  here.setAttribute("aria-current", "location");
  here.parentElement.scrollLeft = here.offsetLeft - 80;
}

// From the middle of a section, k goes to its top first.
function move(event) {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || !stops.length || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const here = currentStop();
  const isInside = stops[here].target.getBoundingClientRect().top < 0;
  const next = stops[step < 0 && isInside ? here : here + step]?.target;
  if (!next) return;
  next.scrollIntoView();
  next.focus({ preventScroll: true });
  markCurrent();
}

async function start() {
  for (const button of document.querySelectorAll("button[data-copy]")) {
    button.hidden = false;
    button.addEventListener("click", () => copy(button));
  }
  document.addEventListener("keydown", move);
  addEventListener("scroll", markCurrent, { passive: true });
  for (const element of document.querySelectorAll("[data-chart]")) await draw(element, JSON.parse(element.dataset.chart));
  if (data.performance) {
    for (const id of ["metric", "by", "every"]) $(id).addEventListener("change", showPerformance);
    await showPerformance();
  }
  if (data.explorer) {
    const { days, heat } = data.explorer;
    $("measure").addEventListener("input", () => ($("measure").chosen = $("measure").value));
    for (const id of ["column", "measure", "day"]) $(id).addEventListener("input", showColumn);
    await showColumn();
    await draw($("heat"), { kind: "heat", x: days, names: heat.names, z: await unpacked(heat.series, days.length) });
  }
  // The charts have pushed the sections down.
  $(location.hash.slice(1))?.scrollIntoView();
  markCurrent();
  document.body.dataset.drawn = "";
}
start();
