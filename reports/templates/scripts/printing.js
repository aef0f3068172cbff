// What paper needs, where nothing can be pointed at or chosen: each chart's values, and what the list of items is a list of.
import { byId, count, data, element, pointsOf, table } from "dom.js";
import { current } from "state.js";

const MOST_ROWS = 24;
const MOST_COLUMNS = 12;
const distinct = (values) => [...new Set(values)];

function keysOf(chart, points) {
  return chart.keys.filter((name) => distinct(points.map((point) => point[name])).length > 1);
}

function longTable(chart, points) {
  const keys = keysOf(chart, points);
  const rows = points.map((point) => [...keys.map((name) => `${point[name] ?? ""}`), point.text, point.n == null ? "" : count(point.n)]);
  return table([...keys.map((name) => chart.titles[name]), chart.titles.estimate, "n"], rows);
}

// Many points along an axis have a column for each place on it, and their figures without the intervals.
function gridTables(chart, points) {
  const keys = keysOf(chart, points).filter((name) => name !== "x");
  const lines = Map.groupBy(points, (point) => keys.map((name) => point[name]).join(", "));
  const places = distinct(points.map((point) => point.x));
  if (places.every(Number.isFinite)) places.sort((a, b) => a - b);
  const figure = (line, x) => line.filter((point) => point.x === x).map((point) => point.text.split(/[ ;]/)[0]).join(", ");
  const corner = [keys.map((name) => chart.titles[name]).join(", "), chart.titles.x].filter(Boolean).join(" \\ ");
  const tables = [];
  for (let start = 0; start < places.length; start += MOST_COLUMNS) {
    const some = places.slice(start, start + MOST_COLUMNS);
    tables.push(table([corner, ...some.map(String)], [...lines].map(([name, line]) => [name, ...some.map((x) => figure(line, x))])));
  }
  return tables;
}

function addValues(figure) {
  const chart = data.charts[figure.id];
  const points = pointsOf(chart).filter((point) => point.estimate != null);
  const showsThem = points.every((point) => point.cell != null);
  if (showsThem) return;
  const sharePlaces = chart.keys.includes("x") && distinct(points.map((point) => point.x)).length < points.length;
  const isGrid = points.length > MOST_ROWS && sharePlaces;
  figure.after(element("div", { className: "printed" }, ...(isGrid ? gridTables(chart, points) : [longTable(chart, points)])));
}

// Each filter that is set, in the words of its control.
function filtersInWords() {
  const controls = [...byId("filters").elements].filter(({ name, value }) => name && value && !["mask", "shade"].includes(name));
  const shown = controls.filter((control) => !control.closest("[hidden]"));
  return shown.map((control) => `${control.closest("label").firstChild.textContent.trim()}: ${control.selectedOptions?.[0].text ?? control.value}`);
}

function describeList() {
  const { group, run, mask } = current();
  const unmasked = { none: "with no mask", "none (target alone)": "with no mask, by the target alone" };
  const masked = Object.hasOwn(unmasked, mask) ? unmasked[mask] : `under the mask ${mask}. These are not its unmasked answers`;
  const filters = filtersInWords();
  const which = filters.length ? `${filters.join("; ")}.` : "No filter is set.";
  byId("count").before(element("p", { className: "printed" }, element("strong", {}, `${run} on ${group.name}, ${masked}. `), which));
  const n = count(byId("list").children.length);
  const end = byId("more").hidden ? "" : `The list stops here, after the first ${n} of the items that match.`;
  if (end) byId("list").after(element("p", { className: "printed" }, element("strong", {}, end)));
}

function clear() {
  for (const part of document.querySelectorAll(".printed")) part.remove();
}

addEventListener("beforeprint", () => {
  clear();
  for (const figure of document.querySelectorAll("figure:has(.chart)")) if (!figure.closest("[hidden]")) addValues(figure);
  if (data.groups.length) describeList();
});
addEventListener("afterprint", clear);
