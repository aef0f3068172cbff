// Taking things away: a chart or a table as a file, and a table, a query or a command on the clipboard.
import { byId, data, element } from "dom.js";

const NUMBER = /^[+-](\d+\.?\d*|\.\d+)(e[+-]?\d+)?%?$/i;
const WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document";

function say(message) {
  byId("said").textContent = message;
  setTimeout(() => (byId("said").textContent = ""), 2500);
}

// A text that a spreadsheet would run as a formula gets a leading apostrophe. A signed number is no formula.
function csvCell(value) {
  if (typeof value !== "string" || NUMBER.test(value)) return value ?? "";
  return `"${value.replace(/^(\s*[=+\-@]|[\t\r])/, "'$1").replaceAll('"', '""')}"`;
}

// A point's text opens with its figure, which has its own columns. What follows that is a note.
function csv({ titles }, points) {
  const notes = points.map((point) => point.text?.split("; ").slice(1).join("; "));
  const rows = [Object.values(titles), ...points.map((point) => Object.keys(titles).map((name) => point[name]))];
  if (notes.some(Boolean)) ["note", ...notes].forEach((note, at) => rows[at].push(note));
  return rows.map((row) => `${row.map(csvCell).join(",")}\n`).join("");
}

function save(file, name, ending) {
  const href = URL.createObjectURL(file);
  element("a", { href, download: `${name.replace(/-[0-9a-f]{8}$/, "")}.${ending}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function picture(view, kind) {
  if (kind === "svg") return new Blob([await view.toSVG()], { type: "image/svg+xml" });
  const canvas = await view.toCanvas(3);
  return new Promise((done) => canvas.toBlob(done));
}

// `drawTitled` makes a view of the chart with its title, apart from the page.
export function saveButtons(name, chart, points, drawTitled) {
  return ["svg", "png", "csv"].map((kind) => {
    const button = element("button", { type: "button", ariaLabel: `Save as ${kind.toUpperCase()}` }, kind.toUpperCase());
    button.addEventListener("click", async () => {
      const file = kind === "csv" ? new Blob([csv(chart, points)], { type: "text/csv" }) : await picture(await drawTitled(), kind);
      save(file, name, kind);
    });
    return button;
  });
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    say("Copied");
  } catch {
    say("This browser does not let the page copy.");
  }
}

function takeTable(name, ending) {
  const content = data.tables[name][ending];
  if (ending === "tex") return copy(content);
  if (ending === "csv") return save(new Blob([content], { type: "text/csv" }), name, ending);
  const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0));
  save(new Blob([bytes], { type: WORD }), name, ending);
}

// A button takes its table away, or copies the text of the element before it.
document.addEventListener("click", ({ target }) => {
  if (target.matches("button[data-table]")) takeTable(target.closest(".table").id.replace("table-", ""), target.dataset.table);
  if (target.matches("button[data-copy]")) copy(target.previousElementSibling.textContent);
});
