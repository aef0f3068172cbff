// The page's data, and the making of elements. Users' text reaches the page only as text nodes.
export const byId = (id) => document.getElementById(id);
export const data = JSON.parse(byId("data").textContent);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function pointsOf({ columns, rows }) {
  return rows.map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]])));
}

export function table(header, rows) {
  const headings = header.map((name) => element("th", { scope: "col" }, name));
  const lines = rows.map((row) => element("tr", {}, ...row.map((cell) => element("td", {}, cell ?? ""))));
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...lines));
}

// Options are pairs of a value and its text.
export function fillSelect(select, options, value) {
  select.replaceChildren(...options.map(([key, text]) => new Option(text, key)));
  select.value = value;
  select.closest("label").hidden = options.length < 2;
}

// Shows an element that may be folded away.
export function unfold(inner) {
  for (let fold = inner.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

export const count = (number) => number.toLocaleString("en");
