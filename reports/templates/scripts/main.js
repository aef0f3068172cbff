// Shows the page's state, at first and whenever it changes.
import { fitTables, showTheme } from "appearance.js";
import { drawShown } from "charts.js";
import { showItems } from "explorer.js";
import { current, onChange } from "state.js";
import { goTo, showStudy } from "studies.js";

async function show(state, changes) {
  const address = location.hash;
  showTheme(state);
  if (Object.keys(changes).length && Object.keys(changes).every((name) => ["theme", "open"].includes(name))) return;
  showStudy(state);
  showItems(state);
  fitTables();
  goTo(state.at);
  // Charts that are drawn above it move it down.
  const drawing = drawShown();
  if (!document.body.dataset.drawn && (await drawing) && location.hash === address) goTo(state.at);
}

const first = current();
onChange(show);
// A link that has filters, and no place, is a link to the list.
const isFiltered = first.search || first.outcome || first.other || first.open || Object.keys(first.facets).length;
show({ ...first, at: first.at ?? (isFiltered ? "items" : undefined) }, {});
