// Taking things away: a chart as a file, and a table, a query or a command on the clipboard.
import { byId, element } from "dom.js";

const ONLY_FOR_DRAWING = ["tick", "cell", "left", "middle", "right"];

function say(message) {
  byId("said").textContent = message;
  setTimeout(() => (byId("said").textContent = ""), 2500);
}

// A text that a spreadsheet would run as a formula gets a leading apostrophe.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^(\s*[=+\-@]|[\t\r])/, "'$1").replaceAll('"', '""')}"`;
}

function csv(points) {
  const columns = Object.keys(points[0]).filter((name) => !ONLY_FOR_DRAWING.includes(name));
  return [columns, ...points.map((point) => columns.map((name) => csvCell(point[name])))].map((row) => `${row.join(",")}\n`).join("");
}

async function picture(view, kind) {
  if (kind === "svg") return new Blob([await view.toSVG()], { type: "image/svg+xml" });
  const canvas = await view.toCanvas(3);
  return new Promise((done) => canvas.toBlob(done));
}

// `drawTitled` makes a view of the chart with its title, apart from the page.
export function saveButtons(name, points, drawTitled) {
  return ["svg", "png", "csv"].map((kind) => {
    const button = element("button", { type: "button", ariaLabel: `Save as ${kind.toUpperCase()}` }, kind.toUpperCase());
    button.addEventListener("click", async () => {
      const file = kind === "csv" ? new Blob([csv(points)], { type: "text/csv" }) : await picture(await drawTitled(), kind);
      const href = URL.createObjectURL(file);
      element("a", { href, download: `${name.replace(/-[0-9a-f]{8}$/, "")}.${kind}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
    return button;
  });
}

// A button copies its own text, or else that of the element before it.
document.addEventListener("click", async ({ target }) => {
  if (!target.matches("button[data-copy]")) return;
  try {
    await navigator.clipboard.writeText(target.dataset.copy || target.previousElementSibling.textContent);
    say("Copied");
  } catch {
    say("This browser does not let the page copy.");
  }
});
