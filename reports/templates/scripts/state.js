// What the page shows, which lives in the address's fragment: Back undoes a change, and a link shows the same view.
import { data } from "dom.js";

// An entry of the history that lacks this comes from a link, and not from Back or from a control.
const VISITED = "visited";
const NO_ITEMS = { runs: [], conditions: [], subsets: [], facets: {} };

function parameters() {
  const fragment = location.hash.slice(1);
  return new URLSearchParams(fragment.includes("=") ? fragment : fragment && `at=${fragment}`);
}

// What does not fit the chosen items is replaced by what does.
export function current() {
  const given = Object.fromEntries(parameters());
  const hasOpen = ({ items }) => given.open && items.some((item) => `${item.id}` === given.open);
  const group = data.groups.find((items) => items.name === given.items) ?? data.groups.find(hasOpen) ?? data.groups[0] ?? NO_ITEMS;
  const run = group.runs.includes(given.run) ? given.run : group.first_run;
  const facets = Object.keys(group.facets).filter((name) => given[`is.${name}`]);
  const other = group.runs.includes(given.other) && given.other !== run ? given.other : "";
  return {
    ...given,
    group,
    run,
    mask: group.conditions.includes(given.mask) ? given.mask : (group.conditions[0] ?? "none"),
    lackingMask: group.conditions.includes(given.mask) ? "" : given.mask,
    among: group.subsets[given.among - 1] ? given.among : "",
    other,
    answers: other && ["differ", "agree"].includes(given.answers) ? given.answers : "",
    outcome: ["right", "wrong"].includes(given.outcome) ? given.outcome : "",
    search: given.search ?? "",
    facets: Object.fromEntries(facets.map((name) => [name, parameters().getAll(`is.${name}`)])),
  };
}

// The names in the address that are about the list of items.
export const givenFilters = () => [...parameters().keys()].filter((name) => /^(is\.|(search|outcome|mask|among|other|answers|order|open)$)/.test(name));

// The changes that take every filter away.
export function noFilters() {
  return Object.fromEntries(givenFilters().map((name) => [name, ""]));
}

// An open item alone may have chosen the items, which must stay when it is closed.
const sameItems = () => (data.groups.length > 1 ? { items: current().group.name } : {});

// An empty value is left out, and a list of values repeats its name. `at` is the element to go to, and lasts until the next change.
export function address(changes) {
  const next = parameters();
  for (const [name, values] of Object.entries({ at: "", ...sameItems(), ...changes })) {
    next.delete(name);
    for (const value of [values].flat().filter(Boolean)) next.append(name, value);
  }
  return `#${next}`;
}

export function change(changes, { replaces = false } = {}) {
  history[replaces ? "replaceState" : "pushState"](VISITED, "", address(changes));
  dispatchEvent(new CustomEvent("statechange", { detail: changes }));
}

// The listener gets the state, what has changed, and whether a link has led here. It is called at once too.
export function onChange(listener) {
  addEventListener("statechange", (event) => listener(current(), event.detail, false));
  addEventListener("popstate", ({ state }) => arrive(state !== VISITED));
  arrive(true);

  function arrive(isByLink) {
    history.replaceState(VISITED, "");
    listener(current(), {}, isByLink);
  }
}
