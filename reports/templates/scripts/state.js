// What the page shows, which lives in the address's fragment: Back undoes a change, and a link shows the same view.
import { data } from "dom.js";

function parameters() {
  const fragment = location.hash.slice(1);
  return new URLSearchParams(fragment.includes("=") ? fragment : fragment && `at=${fragment}`);
}

// What does not fit the chosen items is replaced by what does.
export function current() {
  const given = Object.fromEntries(parameters());
  const group = data.groups.find((items) => items.name === given.items) ?? data.groups[0];
  const run = group.runs.includes(given.run) ? given.run : group.first_run;
  const facets = Object.keys(group.facets).filter((name) => given[`is.${name}`]);
  return {
    ...given,
    group,
    run,
    mask: group.conditions.includes(given.mask) ? given.mask : group.conditions[0],
    other: group.runs.includes(given.other) && given.other !== run ? given.other : "",
    outcome: ["right", "wrong"].includes(given.outcome) ? given.outcome : "",
    search: given.search ?? "",
    facets: Object.fromEntries(facets.map((name) => [name, given[`is.${name}`]])),
  };
}

// The changes that take every filter away.
export function noFilters() {
  const names = [...parameters().keys()].filter((name) => /^(is\.|(search|outcome|mask|other|open)$)/.test(name));
  return Object.fromEntries(names.map((name) => [name, ""]));
}

// An empty value is left out. `at` is the element to go to, and lasts until the next change.
export function address(changes) {
  const next = parameters();
  for (const [name, value] of Object.entries({ at: "", ...changes })) value ? next.set(name, value) : next.delete(name);
  return `#${next}`;
}

export function change(changes, { replaces = false } = {}) {
  history[replaces ? "replaceState" : "pushState"](null, "", address(changes));
  dispatchEvent(new CustomEvent("statechange", { detail: changes }));
}

export function onChange(listener) {
  addEventListener("statechange", (event) => listener(current(), event.detail));
  addEventListener("popstate", () => listener(current(), {}));
}
