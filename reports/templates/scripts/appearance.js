// The theme, tables that are too wide for the screen, and printing.
import { byId } from "dom.js";
import { change, current } from "state.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = ({ theme }) => (["dark", "light"].includes(theme) ? theme === "dark" : prefersDark.matches);
const PAPER_WIDTH = 680;
let unfolded = [];

export function showTheme(state) {
  document.documentElement.dataset.theme = isDark(state) ? "dark" : "light";
  byId("theme").ariaPressed = isDark(state);
}

// A table that does not fit is stacked. On paper its type is a quarter smaller.
export function fitTables(room = Infinity) {
  for (const table of document.querySelectorAll("details[open] > table")) {
    if (table.closest("[hidden]")) continue;
    table.classList.remove("stacked");
    table.style.width = "min-content";
    const isTooWide = table.offsetWidth > (room === Infinity ? table.parentElement.clientWidth : room);
    table.style.width = "";
    table.classList.toggle("stacked", isTooWide);
    const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of isTooWide ? table.querySelectorAll("td") : []) cell.dataset.heading = headings[cell.cellIndex];
  }
}

byId("theme").addEventListener("click", () => change({ theme: isDark(current()) ? "light" : "dark" }, { replaces: true }));
prefersDark.addEventListener("change", () => showTheme(current()));
// After the listeners that fill a fold.
document.addEventListener("toggle", () => unfolded.length || setTimeout(fitTables), true);
addEventListener("resize", () => unfolded.length || fitTables());
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open], .tools > *, #list *)")];
  for (const fold of unfolded) fold.open = true;
  fitTables(PAPER_WIDTH / 0.77);
});
addEventListener("afterprint", () => {
  for (const fold of unfolded.splice(0)) fold.open = false;
  fitTables();
});
