// Drawing the charts that are shown, each when it first is.
import { data, element, pointsOf } from "dom.js";
import { saveButtons } from "saving.js";
import { change } from "state.js";
import { filterOf, hasItems, linkToItems, valuesOf } from "values.js";

const ONLY_ERRORS = 1;
const drawn = new Set();
let queue = Promise.resolve();

async function viewIn(container, chart, settings) {
  const size = { width: chart.width ?? 420, height: chart.height };
  const values = pointsOf(chart).map((point, number) => ({ ...point, number }));
  const specification = { ...size, data: { values }, layer: data.shapes[chart.shape], config: data.config, ...settings };
  const options = { renderer: "svg", actions: false, defaultStyle: false, logLevel: ONLY_ERRORS };
  return (await vegaEmbed(container, structuredClone(specification), options)).view;
}

async function draw(figure) {
  const chart = data.charts[figure.id];
  const container = figure.querySelector(".chart");
  const points = pointsOf(chart);
  if (!container) {
    if (hasItems(figure.id, 0)) figure.querySelector(".in-words").append(" ", linkToItems(figure.id, 0, "List the items", null));
    return;
  }
  figure.querySelector(".tools").prepend(valuesOf(figure.id, points));
  figure.querySelector(".tools").append(...saveButtons(figure.id, chart, points, () => viewIn(element("div"), chart, { title: chart.heading })));
  const fitted = chart.width ? {} : { width: figure.offsetWidth || 440, autosize: { type: "fit-x", contains: "padding" } };
  const view = await viewIn(container, chart, fitted);
  container.querySelector("svg").setAttribute("aria-hidden", "true");
  container.classList.toggle("lists", points.some((_point, number) => hasItems(figure.id, number)));
  view.addEventListener("click", (_event, item) => {
    // A curve or a band has the datum of its first point, wherever it is clicked.
    if (["line", "area"].includes(item?.mark.marktype)) return;
    if (hasItems(figure.id, item?.datum?.number)) change(filterOf(figure.id, item.datum.number));
  });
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
