// Drawing the charts that are shown, each when it first is.
import { data, element } from "dom.js";
import { saveButtons } from "saving.js";
import { change } from "state.js";
import { filterOf, valuesOf } from "values.js";

const ONLY_ERRORS = 1;
const drawn = new Set();
let queue = Promise.resolve();

function pointsOf({ columns, rows }) {
  return rows.map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]])));
}

async function viewIn(container, chart, settings) {
  const size = { width: chart.width ?? 420, height: chart.height };
  const specification = { ...size, data: { values: pointsOf(chart) }, layer: data.shapes[chart.shape], config: data.config, ...settings };
  const options = { renderer: "svg", actions: false, defaultStyle: false, logLevel: ONLY_ERRORS };
  return (await vegaEmbed(container, structuredClone(specification), options)).view;
}

async function draw(figure) {
  const chart = data.charts[figure.id];
  const container = figure.querySelector(".chart");
  const points = pointsOf(chart);
  figure.querySelector(".tools").prepend(valuesOf(chart, points));
  figure.querySelector(".tools").append(...saveButtons(figure.id, points, () => viewIn(element("div"), chart, { title: chart.heading })));
  const fitted = chart.width ? {} : { width: figure.offsetWidth || 440, autosize: { type: "fit-x", contains: "padding" } };
  const view = await viewIn(container, chart, fitted);
  container.querySelector("svg").setAttribute("aria-hidden", "true");
  if (!chart.facets.length) return;
  container.style.cursor = "pointer";
  view.addEventListener("click", (_event, mark) => mark?.datum?.text && change(filterOf(chart, mark.datum)));
}

// One at a time, so that the page answers meanwhile.
export function drawShown() {
  const figures = [...document.querySelectorAll("figure")].filter((figure) => !drawn.has(figure) && !figure.closest("[hidden]"));
  if (!figures.length && drawn.size) return queue;
  delete document.body.dataset.drawn;
  for (const figure of figures) {
    drawn.add(figure);
    queue = queue.then(() => draw(figure)).catch((error) => failed(figure, error));
    queue = queue.then(() => new Promise((resume) => setTimeout(resume)));
  }
  const mine = queue.then(() => queue === mine && (document.body.dataset.drawn = "true"));
  return (queue = mine);
}

function failed(figure, error) {
  console.error(error);
  figure.append(element("p", { className: "gap" }, "This chart could not be drawn. Its values are above."));
}
