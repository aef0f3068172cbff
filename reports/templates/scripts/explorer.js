// The list of items, and its filters.
import { byId, count, element, fillSelect } from "dom.js";
import { SHADES, entry } from "item.js";
import { NOT_KNOWN, matching } from "matching.js";
import { change, current, noFilters } from "state.js";

const PAGE = 20;
const form = byId("filters");
const control = (name) => form.elements.namedItem(name);
const inOrder = new Intl.Collator("en", { numeric: true }).compare;
let shownGroup;
let nShown = PAGE;
let isTyping = false;

function showFilters({ group, run, mask, outcome, other, search, shade, facets }) {
  if (group !== shownGroup) {
    const selects = Object.entries(group.facets).map(([name, [title]]) => element("label", {}, title, element("select", { name: `is.${name}` })));
    byId("facets").replaceChildren(...selects);
    shownGroup = group;
  }
  Object.keys(group.facets).forEach((name, at) => {
    const levels = new Set(group.items.map((item) => item.facets[at] ?? NOT_KNOWN));
    const options = levels.size > 1 || facets[name] ? [...levels.add(facets[name] ?? [...levels][0])].sort(inOrder) : [];
    fillSelect(control(`is.${name}`), [["", "any"], ...options.map((level) => [level, level])], facets[name] ?? "");
  });
  const shades = Object.entries(SHADES).filter(([name]) => group.items.some((item) => name in item.shades));
  shades.push(...(group.heads[group.runs.indexOf(run)] ?? []).map((head) => [head, `the attention of head ${head}`]));
  fillSelect(control("outcome"), [["", "any"], ["wrong", "wrong"], ["right", "right"]], outcome);
  fillSelect(control("mask"), group.conditions.map((name) => [name, name]), mask);
  fillSelect(control("other"), [["", "any"], ...group.runs.filter((name) => name !== run).map((name) => [name, name])], other);
  fillSelect(control("shade"), shades, shades.some(([name]) => name === shade) ? shade : shades[0]?.[0]);
  if (control("search").value !== search) control("search").value = search;
}

function told(n, { group, run }) {
  const whose = group.runs.length > 1 ? ` for ${run}` : "";
  if (group.items.length === group.n_in_all) return `${count(n)} match${whose}, of all ${count(group.n_in_all)} items.`;
  return (
    `${count(n)} match${whose}, in a sample of ${count(group.items.length)} of the ${count(group.n_in_all)} items. The sample has ` +
    `the ${count(group.n_worst)} with the lowest margins, so errors are over-represented: count with the SQL instead.`
  );
}

export function showItems(state, n = PAGE) {
  const { items, sql } = matching(state);
  nShown = Math.max(n, 1 + items.findIndex((item) => `${item.id}` === state.open));
  showFilters(state);
  byId("count").textContent = told(items.length, state);
  byId("same-rows").querySelector("pre").textContent = sql;
  byId("list").replaceChildren(...items.slice(0, nShown).map((item) => entry(item, state)));
  byId("more").hidden = items.length <= nShown;
}

// A word that is typed is one step to go back over, and not one for each letter.
form.addEventListener("input", ({ target }) => {
  change({ [target.name]: target.value }, { replaces: isTyping && target.name === "search" });
  isTyping = target.name === "search";
});
form.addEventListener("focusout", () => (isTyping = false));
addEventListener("popstate", () => (isTyping = false));
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => change(noFilters()));
byId("more").addEventListener("click", () => {
  const first = nShown;
  showItems(current(), nShown + 5 * PAGE);
  byId("list").children[first].querySelector("summary").focus();
});
byId("list").addEventListener("click", ({ target }) => {
  const fold = target.closest("summary")?.parentElement;
  if (fold) change({ open: fold.open ? "" : fold.dataset.item }, { replaces: true });
});
