// The theme, tables that are too wide for the screen, and printing.
import { byId } from "dom.js";
import { change, current } from "state.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = ({ theme }) => (["dark", "light"].includes(theme) ? theme === "dark" : prefersDark.matches);
const PAPER_WIDTH = 680;
let unfolded = [];
let timer;

export function showTheme(state) {
  document.documentElement.dataset.theme = isDark(state) ? "dark" : "light";
  byId("theme").ariaPressed = isDark(state);
}

// A table that does not fit is stacked. On paper its type is a quarter smaller.
export function fitTables(room) {
  const tables = [...document.querySelectorAll("details[open] > table")].filter((table) => !table.closest("[hidden]"));
  for (const table of tables) table.className = "narrowest";
  const tooWide = tables.filter((table) => table.offsetWidth > (room ?? table.parentElement.clientWidth));
  for (const table of tables) table.className = tooWide.includes(table) ? "stacked" : "";
  for (const table of tooWide) {
    const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("td")) cell.dataset.heading = headings[cell.cellIndex];
  }
}

// Once for any number of changes, and not while the page is printed.
function fitSoon() {
  clearTimeout(timer);
  timer = setTimeout(() => unfolded.length || fitTables());
}

byId("theme").addEventListener("click", () => change({ theme: isDark(current()) ? "light" : "dark" }, { replaces: true }));
prefersDark.addEventListener("change", () => showTheme(current()));
// After the listeners that fill a fold.
document.addEventListener("toggle", fitSoon, true);
addEventListener("resize", fitSoon);
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open], .tools > *, #list *)")];
  for (const fold of unfolded) fold.open = true;
  fitTables(PAPER_WIDTH / 0.77);
});
addEventListener("afterprint", () => {
  for (const fold of unfolded.splice(0)) fold.open = false;
  fitTables();
});
