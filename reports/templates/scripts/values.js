// A chart's values as a table, for a keyboard or a finger.
import { count, data, element, table } from "dom.js";
import { address, noFilters } from "state.js";

export const hasItems = (id, number) => Boolean(data.marks[id][number]?.length);

// The state in which the explorer lists the items of a chart's point.
export function filterOf(id, number) {
  const settings = {};
  for (const [name, value] of data.marks[id][number].map((at) => data.settings[at])) (settings[name] ??= []).push(value);
  return { ...noFilters(), ...settings, at: "items" };
}

export function linkToItems(id, number, text, label) {
  const link = element("a", { href: address(filterOf(id, number)), ariaLabel: label }, text);
  // The filters may have changed since.
  for (const kind of ["focus", "pointerdown"]) link.addEventListener(kind, () => (link.href = address(filterOf(id, number))));
  return link;
}

function valuesTable(id, points) {
  const varies = (name) => new Set(points.map((point) => point[name])).size > 1;
  const { titles } = data.charts[id];
  const keys = data.charts[id].keys.filter(varies);
  const isListed = points.some((_point, number) => hasItems(id, number));
  const link = (point, number) => (hasItems(id, number) ? linkToItems(id, number, "list", `List the items of ${keys.map((name) => point[name]).join(", ")}`) : "");
  const rows = points.map((point, number) => [
    ...keys.map((name) => String(point[name] ?? "")),
    point.text,
    point.n == null ? "" : count(point.n),
    ...(isListed ? [link(point, number)] : []),
  ]);
  return table([...keys.map((name) => titles[name]), titles.estimate ?? "figure", "n", ...(isListed ? ["items"] : [])], rows);
}

export function valuesOf(id, points) {
  const fold = element("details", { className: "values" }, element("summary", {}, "Values"));
  fold.addEventListener("toggle", () => fold.append(valuesTable(id, points)), { once: true, capture: true });
  return fold;
}
