// One item of the list: its sentence with the roles marked; and, once opened, its words' figures and all its margins.
import { element, table } from "dom.js";
import { marginOf } from "matching.js";

export const SHADES = { effect: "the effect of hiding each", surprisal: "surprisal" };
const LEGENDS = {
  effect: "Under each word is the change in the margin when it is hidden. Orange words help the model, and blue ones hinder it.",
  surprisal: "Under each word is its surprisal, in bits. The darker, the less the model expected it.",
};
const signed = (number) => (number > 0 ? "+" : "") + number.toFixed(2);
const percent = (number) => `${number}%`;
const FORMATS = { effect: signed, surprisal: (number) => number.toFixed(1) };
const NOT_INSPECTED = "This item is not in the sample whose attention was stored.";
const headLegend = (head) => `Under each word is the weight that head ${head} gives it as the target is predicted. Any rest is on tokens that are no words, such as the start token.`;

function margin(number) {
  if (number === null) return "";
  return element("span", { className: number > 0 ? "" : "wrong" }, signed(number), number > 0 ? "" : " wrong");
}

function marked(item, at) {
  const form = item.words[at].trimEnd();
  return item.marks[at] ? element("mark", { className: item.marks[at] }, form) : form;
}

function sentence(item) {
  const last = Object.keys(item.marks).findLast((at) => item.marks[at] === "target");
  const wrong = [" ", element("del", {}, item.wrong)];
  const words = item.words.flatMap((word, at) => [marked(item, at), ...(`${at}` === last ? wrong : []), word.slice(word.trimEnd().length)]);
  return element("span", { className: "sentence", dir: "auto" }, ...words, ...(last ? [] : wrong));
}

function shadedWords(item, run, wanted, heads = []) {
  if (heads.includes(wanted) && !item.shades[wanted]?.[run]) return [element("p", { className: "note" }, NOT_INSPECTED)];
  const shade = [wanted, ...Object.keys(SHADES), ...heads].find((name) => item.shades[name]?.[run]);
  if (!shade) return [];
  const figures = item.shades[shade][run];
  const reach = Math.max(1, ...figures.map(Math.abs));
  const words = item.words.flatMap((word, at) => {
    const figure = figures[at] ?? null;
    const text = figure === null ? "–" : (FORMATS[shade] ?? percent)(figure);
    const cell = element("span", {}, element("span", {}, marked(item, at)), element("small", {}, text));
    cell.style.background = `rgba(${figure < 0 ? "230, 159, 0" : "86, 150, 233"}, ${(0.45 * Math.abs(figure)) / reach})`;
    return word ? [cell] : [];
  });
  return [element("div", { className: "words", dir: "auto" }, ...words), element("p", { className: "note" }, LEGENDS[shade] ?? headLegend(shade))];
}

function details(item, { group, run, shade }) {
  const masks = group.conditions.filter((mask) => group.runs.some((name) => marginOf(item, group, name, mask) !== null));
  const rows = group.runs.map((name) => [name, ...masks.map((mask) => margin(marginOf(item, group, name, mask)))]);
  const facets = Object.values(group.facets).flatMap(([title], at) => (item.facets[at] === null ? [] : `${title}: ${item.facets[at]}`));
  const about = element("p", { className: "note" }, [`item_id ${item.id}`, `id in its file: ${item.source}`, ...facets].join("; "));
  const at = group.runs.indexOf(run);
  return [...shadedWords(item, at, shade, group.heads[at]), table(["run", ...masks], rows), about];
}

export function entry(item, state) {
  const figure = element("span", { className: "margin" }, margin(marginOf(item, state.group, state.run, state.mask)));
  const fold = element("details", {}, element("summary", {}, sentence(item), " ", figure));
  fold.dataset.item = item.id;
  fold.addEventListener("toggle", () => fold.append(...details(item, state)), { once: true, capture: true });
  fold.open = `${item.id}` === state.open;
  return element("li", {}, fold);
}
