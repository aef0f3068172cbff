// The filters by the properties of items. A design's factors come first, and what only repeats them is left out.
import { byId, element, fillSelect } from "dom.js";
import { NOT_KNOWN } from "matching.js";

const inOrder = new Intl.Collator("en", { numeric: true }).compare;
const levelOf = (item, at) => item.facets[at] ?? NOT_KNOWN;
// Two of our facets are bins of a column that can be a factor.
const BINS_OF = { attractors: "n_attractors", span: "distance" };
// A file's columns of these names are read into ours.
const READ_INTO = { "extra.value": "value", "extra.n_attractors": "attractors" };
let shownGroup;
let plans;

// The index of the facet that another repeats, -1 if it repeats all the factors crossed, or undefined.
function repeated(group, at) {
  const names = Object.keys(group.facets);
  const factors = [...Array(group.n_factors).keys()];
  if (at < factors.length) return undefined;
  const nCells = (columns) => new Set(group.items.map((item) => JSON.stringify(columns.map((column) => item.facets[column])))).size;
  const isSameAs = (columns) => nCells(columns) === nCells([at]) && nCells([...columns, at]) === nCells([at]);
  const ours = names.indexOf(READ_INTO[names[at]]);
  if (ours >= 0 && isSameAs([ours])) return ours;
  if (!factors.length) return undefined;
  const single = factors.find((factor) => names[factor] === BINS_OF[names[at]] || isSameAs([factor]));
  return single ?? (isSameAs(factors) ? -1 : undefined);
}

// For each facet: its choices, each some levels with their text; and whether it is offered.
function plansOf(group) {
  const names = Object.keys(group.facets);
  const made = names.map((_name, at) => {
    const levels = [...new Set(group.items.map((item) => levelOf(item, at)))].sort(inOrder);
    return { choices: levels.map((level) => [[level], level]), isOffered: levels.length > 1 && repeated(group, at) === undefined };
  });
  const attractors = names.indexOf("attractors");
  const attracted = group.items.filter((item) => ["1", "2+"].includes(item.facets[attractors]));
  for (const at of new Set([attractors, repeated(group, attractors)])) {
    const levels = [...new Set(attracted.map((item) => levelOf(item, at)))].sort(inOrder);
    if (at >= 0 && levels.length > 1) made[at].choices.push([levels, at === attractors ? "at least one" : "at least one attractor"]);
  }
  return made;
}

// The levels that a facet's select stands at.
export const chosenLevels = (select) => select.selectedOptions[0].levels;

export function showFacets({ group, facets }) {
  if (group !== shownGroup) {
    const labels = Object.entries(group.facets).map(([name, [title]]) => element("label", {}, title, element("select", { name: `is.${name}` })));
    byId("factors").replaceChildren(...labels.slice(0, group.n_factors));
    byId("facets").replaceChildren(...labels.slice(group.n_factors));
    shownGroup = group;
    plans = plansOf(group);
  }
  Object.keys(group.facets).forEach((name, at) => {
    const select = byId("filters").elements.namedItem(`is.${name}`);
    const chosen = (facets[name] ?? []).toSorted(inOrder);
    const choices = [[[], "any"], ...plans[at].choices];
    const isChosen = ([levels]) => JSON.stringify(levels) === JSON.stringify(chosen);
    // A link or a chart may ask for other levels, and a filter that is on is always shown.
    if (!choices.some(isChosen)) choices.push([chosen, chosen.join(" or ")]);
    fillSelect(select, choices.map(([levels, text]) => [levels.join(), text]));
    choices.forEach(([levels], index) => (select.options[index].levels = levels));
    select.selectedIndex = choices.findIndex(isChosen);
    select.closest("label").hidden = !plans[at].isOffered && !chosen.length;
  });
}
