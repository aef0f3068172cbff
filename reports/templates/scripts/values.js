// A chart's values as a table, for a keyboard or a finger.
import { count, element, table } from "dom.js";
import { NOT_KNOWN } from "matching.js";
import { address, current, noFilters } from "state.js";

// The state in which the explorer lists a point's items.
export function filterOf(chart, point) {
  const levels = chart.facets.map((name) => [`is.${name}`, String(point[name] ?? NOT_KNOWN)]);
  const run = current().group.runs.length > 1 ? point.run : "";
  return { ...noFilters(), ...Object.fromEntries(levels), run, at: "items" };
}

function valuesTable(chart, points) {
  const varies = (name) => new Set(points.map((point) => point[name])).size > 1;
  const titles = { label: "row", x: "at", series: "of", run: "run" };
  const keys = Object.keys(titles).filter(varies).filter((name) => name !== "run" || points.some((point) => point.run !== point.series));
  const link = (point) => {
    const made = element("a", { href: address(filterOf(chart, point)) }, "list");
    made.ariaLabel = `List the items of ${keys.map((name) => point[name]).join(", ")}`;
    // The filters may have changed since.
    for (const kind of ["focus", "pointerdown"]) made.addEventListener(kind, () => (made.href = address(filterOf(chart, point))));
    return [made];
  };
  const rows = points.map((point) => [
    ...keys.map((name) => String(point[name] ?? "")),
    point.text,
    point.n == null ? "" : count(point.n),
    ...(chart.facets.length ? link(point) : []),
  ]);
  return table([...keys.map((name) => titles[name]), "figure", "n", ...(chart.facets.length ? ["items"] : [])], rows);
}

export function valuesOf(chart, points) {
  const fold = element("details", { className: "values" }, element("summary", {}, "Values"));
  fold.addEventListener("toggle", () => fold.append(valuesTable(chart, points)), { once: true, capture: true });
  return fold;
}
