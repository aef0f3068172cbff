// The list of items, and its filters.
import { byId, count, element, fillSelect } from "dom.js";
import { chosenLevels, showFacets } from "facets.js";
import { SHADES, entry, shadeOf } from "item.js";
import { marginOf, matching, orderOf, ordersOf, whyUnlike } from "matching.js";
import { change, current, noFilters } from "state.js";

const PAGE = 20;
const form = byId("filters");
const control = (name) => form.elements.namedItem(name);
let nShown = PAGE;
let isTyping = false;

function showFilters(state) {
  const { group, run, mask, outcome, among, other, answers, search } = state;
  showFacets(state);
  const shade = shadeOf(state);
  const shades = Object.entries(SHADES).filter(([name]) => group.items.some((item) => name in item.shades));
  shades.push(...(group.heads[group.runs.indexOf(run)] ?? []).map((head) => [head, `the attention of head ${head}`]));
  fillSelect(control("outcome"), [["", "any"], ["wrong", "wrong"], ["right", "right"]], outcome);
  fillSelect(control("mask"), group.conditions.map((name) => [name, name]), mask);
  fillSelect(control("among"), [["", "any"], ...(among ? [[among, group.subsets[among - 1].title]] : [])], among);
  fillSelect(control("answers"), [["", "any"], ...(other ? [["differ", "differ"], ["agree", "agree"]] : [])], answers);
  fillSelect(control("order"), Object.entries(ordersOf(state)).map(([name, [text]]) => [name, text]), orderOf(state));
  fillSelect(control("other"), [["", "no other run"], ...group.runs.filter((name) => name !== run).map((name) => [name, name])], other);
  fillSelect(control("shade"), shades, shades.some(([name]) => name === shade) ? shade : shades[0]?.[0]);
  if (control("search").value !== search) control("search").value = search;
}

function told(n, state) {
  const { group, run, other } = state;
  const whose = group.runs.length > 1 ? ` for ${run}${other && ` and ${other}`}` : "";
  if (group.items.length === group.n_in_all) return `${count(n)} match${whose}, of all ${count(group.n_in_all)} items.`;
  const hasExtremes = other && !whyUnlike(state) && group.n_extreme;
  const extremes = hasExtremes ? `, and the ${count(group.n_extreme)} at either end of these runs' difference with no mask` : "";
  return (
    `${count(n)} match${whose}, in a sample of ${count(group.items.length)} of the ${count(group.n_in_all)} items. The sample has ` +
    `the ${count(group.n_worst)} with the lowest margins${extremes}, so errors are over-represented: count with the SQL instead.`
  );
}

// What a reader would not guess from the list.
function* notices(items, state) {
  const { group, run, mask, other, open, lackingMask } = state;
  if (lackingMask) yield `No listed item has the mask ${lackingMask}, so these margins are under ${mask}.`;
  for (const name of [run, other].filter(Boolean)) {
    if (group.items.every((item) => marginOf(item, group, name, mask) === null)) yield `${name} has no margins under ${mask}.`;
  }
  if (other && whyUnlike(state)) yield `The margins of ${run} and ${other} are not subtracted, since ${whyUnlike(state)}.`;
  else if (other && !group.n_extreme && group.items.length < group.n_in_all) yield "The sample has no room for the largest differences of every two runs. The SQL finds them.";
  if (mask !== "none" && group.scores.includes("sentence")) yield "These margins are of the target alone. Under none, they may be of whole sentences.";
  const repeats = new Set(group.repeats);
  const nRepeats = items.filter((item) => repeats.has(item.id)).length;
  if (nRepeats) yield `Of these items, ${count(nRepeats)} ${nRepeats > 1 ? "repeat" : "repeats"} an earlier one. Charts count an item once.`;
  if (open && !items.some((item) => `${item.id}` === open)) {
    yield group.items.some((item) => `${item.id}` === open) ? `The item ${open} does not pass these filters.` : `The item ${open} is not among those that this page holds.`;
  }
}

export function showItems(state, n = PAGE) {
  const { items, sql } = matching(state);
  nShown = Math.max(n, 1 + items.findIndex((item) => `${item.id}` === state.open));
  showFilters(state);
  byId("count").textContent = told(items.length, state);
  byId("notice").textContent = [...notices(items, state)].join(" ");
  byId("notice").hidden = !byId("notice").textContent;
  byId("same-rows").querySelector("pre").textContent = sql;
  byId("list").replaceChildren(...items.slice(0, nShown).map((item) => entry(item, state)));
  byId("more").hidden = items.length <= nShown;
}

// A word that is typed is one step to go back over, and not one for each letter.
form.addEventListener("input", ({ target }) => {
  const value = target.name.startsWith("is.") ? chosenLevels(target) : target.value;
  const closing = ["shade", "mask", "order", "other"].includes(target.name) ? {} : { open: "" };
  change({ [target.name]: value, ...closing }, { replaces: isTyping && target.name === "search" });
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
