// The choice of a study, and the links within the page.
import { byId, data, fillSelect, unfold } from "dom.js";
import { change, current, noFilters } from "state.js";

const chooser = byId("chooser");
const named = (names) => names.map((name) => [name, name]);

export function showStudy({ group, run }) {
  for (const part of document.querySelectorAll("[data-group]")) part.hidden = part.dataset.group !== group.name;
  for (const part of document.querySelectorAll("[data-run]")) part.hidden = part.dataset.run !== run;
  if (!chooser) return;
  fillSelect(chooser.elements.namedItem("items"), named(data.groups.map((items) => items.name)), group.name);
  fillSelect(chooser.elements.namedItem("run"), named(group.runs), run);
}

export function goTo(id) {
  const place = id && byId(id);
  document.querySelector("figure.marked")?.classList.remove("marked");
  if (!place) return;
  unfold(place);
  place.classList.add("marked");
  place.scrollIntoView();
  place.focus({ preventScroll: true });
}

// The filters stay. If the run is the one that was compared with, the two change places.
function withRun(run) {
  const before = current();
  return run === before.other ? { run, other: before.run } : { run };
}

// Each run has other findings and charts above the list, which must not move for a reader who is at it.
chooser?.addEventListener("change", ({ target }) => {
  const isAtList = byId("items").getBoundingClientRect().top < innerHeight / 2;
  change({ ...(target.name === "items" ? { ...noFilters(), items: target.value } : withRun(target.value)), at: isAtList ? "items" : "" });
  target.focus({ preventScroll: true });
});

// A plain link would replace the whole fragment. One to a chart of another study chooses that study too.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  const place = link && byId(link.getAttribute("href").slice(1));
  if (!place) return;
  event.preventDefault();
  const panel = place.closest("[data-group]");
  const items = panel?.hidden ? { ...noFilters(), items: panel.dataset.group } : {};
  change({ ...(chooser && panel && link.dataset.choose ? withRun(link.dataset.choose) : {}), ...items, at: place.id });
});
