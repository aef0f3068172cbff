// Shows the page's state, at first and whenever it changes.
import { fitTables, showTheme } from "appearance.js";
import { drawShown } from "charts.js";
import "printing.js";
import { byId, data } from "dom.js";
import { givenFilters, onChange } from "state.js";
import { goTo, showStudy } from "studies.js";

// A report with no pairs has no list of items.
const explorer = data.groups.length ? await import("explorer.js") : null;

// A link that has filters, and no place, is a link to the list, or to its open item.
function placeOf({ at, open, shade }, isByLink) {
  if (at || !isByLink) return at;
  if (open && byId(`item-${open}`)) return `item-${open}`;
  return givenFilters().length || shade ? "items" : undefined;
}

async function show(state, changes, isByLink) {
  const address = location.hash;
  showTheme(state);
  if (Object.keys(changes).length && Object.keys(changes).every((name) => ["theme", "open"].includes(name))) return;
  showStudy(state);
  explorer?.showItems(state);
  fitTables();
  const place = placeOf(state, isByLink);
  goTo(place);
  // Charts that are drawn above it move it down.
  const drawing = drawShown();
  if (!document.body.dataset.drawn && (await drawing) && location.hash === address) goTo(place);
}

onChange(show);
