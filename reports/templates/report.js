"use strict";
// Users' text reaches the page only as text nodes.
const byId = (id) => document.getElementById(id);
const charts = JSON.parse(byId("charts").textContent);
const lists = JSON.parse(byId("lists").textContent);
const PAGE = 20;
let facets = {};
let nShown = PAGE;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const signed = (number) => (number > 0 ? "+" : "") + number.toFixed(2);
const textOf = (item) => item.parts.map((part) => (typeof part === "string" ? part : part[0])).join("");
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replaceAll("’", "'").toLowerCase();

function sentence(item) {
  const words = item.parts.filter(Array.isArray);
  const reach = Math.max(1, ...words.map((word) => Math.abs(word[2] ?? 0)));
  const lastTarget = words.findLast((word) => word[1] === "target");
  const wrong = [" ", element("del", "", item.wrong)];
  const parts = item.parts.flatMap((part) => {
    if (typeof part === "string") return [part];
    const [form, mark, effect] = part;
    const word = element(mark ? "mark" : "span", mark ?? "", form);
    if (effect !== null) {
      word.style.background = `rgba(${effect < 0 ? "213, 94, 0" : "0, 114, 178"}, ${(0.5 * Math.abs(effect)) / reach})`;
      word.title = `Hiding it changes the margin by ${signed(effect)}`;
    }
    return part === lastTarget ? [word, ...wrong] : [word];
  });
  return element("div", "sentence", ...parts, ...(lastTarget ? [] : wrong));
}

function entry(item) {
  const margin = (name, value, isRight) => element("span", isRight ? "" : "wrong", `${name} ${signed(value)}`);
  const masks = Object.entries(item.masks).map(([name, value]) => margin(name, value, value >= 0));
  const own = margin(item.facets.score === "target" ? "none" : "whole sentence", item.margin, item.isRight);
  return element("li", "", sentence(item), element("div", "margins", element("span", "", `id ${item.id}`), own, ...masks));
}

function showItems(n = PAGE) {
  nShown = n;
  const list = lists[byId("study").value];
  const [search, outcome] = [folded(byId("search").value), byId("outcome").value];
  const wanted = Object.entries(facets);
  const found = list.items.filter(
    (item) =>
      (!outcome || String(item.isRight) === outcome) &&
      wanted.every(([name, value]) => (item.facets[name] ?? "not known") === (value ?? "not known")) &&
      (!search || folded(textOf(item)).includes(search)),
  );
  byId("list").replaceChildren(...found.slice(0, nShown).map(entry));
  byId("count").textContent = `${found.length.toLocaleString("en")} match. ${list.note}`;
  byId("more").hidden = found.length <= nShown;
  const named = wanted.filter(([name]) => name !== "score").map(([name, value]) => `${name}: ${value ?? "not known"}`);
  Object.assign(byId("facets"), { hidden: !named.length, textContent: `${named.join(", ")} ✕` });
}

async function drawChart(container) {
  const specification = charts[container.id];
  const { filters, is_wide: isWide } = specification.usermeta;
  const fitted = isWide ? {} : { width: "container", autosize: { type: "fit-x", contains: "padding" } };
  const { view } = await vegaEmbed(container, { ...specification, ...fitted }, { renderer: "svg", actions: false });
  view.addEventListener("click", (_event, mark) => {
    if (!filters || !mark?.datum || !(filters[0] in mark.datum)) return;
    facets = Object.fromEntries(filters.map((name) => [name, mark.datum[name]]));
    byId("study").value = container.dataset.study;
    showItems();
    byId("items").scrollIntoView();
  });
}

byId("study").append(...lists.map((list, index) => new Option(list.name, index)));
byId("filters").addEventListener("input", () => showItems());
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => showItems(nShown + 5 * PAGE));
byId("facets").addEventListener("click", () => {
  facets = {};
  showItems();
});
showItems();

(async () => {
  for (const container of document.querySelectorAll(".chart")) {
    await drawChart(container);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "true";
})();
