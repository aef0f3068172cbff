// One item of the list: its sentence with the roles marked; and, once opened, its words' figures and all its margins.
import { element, table } from "dom.js";
import { marginOf, whyUnlike } from "matching.js";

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
const NO_SURPRISAL = "No surprisal is stored for this run. To have it, ingest with --surprisal.";

// Two runs are compared by their surprisal, unless another shade is asked for.
export const shadeOf = ({ shade, other }) => shade ?? (other ? "surprisal" : undefined);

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

function shadedWords(item, shade, figures, reach) {
  const words = item.words.flatMap((word, at) => {
    const figure = figures[at] ?? null;
    const text = figure === null ? "–" : (FORMATS[shade] ?? percent)(figure);
    const cell = element("span", {}, element("span", {}, marked(item, at)), element("small", {}, text));
    cell.style.background = `rgba(${figure < 0 ? "230, 159, 0" : "86, 150, 233"}, ${(0.45 * Math.abs(figure)) / reach})`;
    return word ? [cell] : [];
  });
  return element("div", { className: "words", dir: "auto" }, ...words);
}

// The words in the chosen run, and in the one that it is compared with. Both have one shade, on one scale.
function shadings(item, state) {
  const { group, run, other } = state;
  const names = other ? [run, other] : [run];
  const heads = group.heads[group.runs.indexOf(run)] ?? [];
  const figuresOf = (shade, name) => item.shades[shade]?.[group.runs.indexOf(name)];
  const note = (text) => element("p", { className: "note" }, text);
  const wanted = shadeOf(state);
  if (heads.includes(wanted) && !figuresOf(wanted, run)) return [note(NOT_INSPECTED)];
  const shade = [wanted, ...Object.keys(SHADES), ...heads].find((kind) => names.some((name) => figuresOf(kind, name)));
  if (!shade) return other ? [note("Neither run has the surprisal of these words. To have it, ingest with --surprisal.")] : [];
  const reach = Math.max(1, ...names.flatMap((name) => figuresOf(shade, name) ?? []).map(Math.abs));
  const rows = names.flatMap((name) => [
    ...(other ? [element("p", { className: "whose" }, name)] : []),
    figuresOf(shade, name) ? shadedWords(item, shade, figuresOf(shade, name), reach) : note(shade === "surprisal" ? NO_SURPRISAL : "This run has no such figures."),
  ]);
  return [...rows, note(LEGENDS[shade] ?? headLegend(shade))];
}

function details(item, state) {
  const { group } = state;
  const masks = group.conditions.filter((mask) => group.runs.some((name) => marginOf(item, group, name, mask) !== null));
  const rows = group.runs.map((name) => [name, ...masks.map((mask) => margin(marginOf(item, group, name, mask)))]);
  const facets = Object.values(group.facets).flatMap(([title], at) => (item.facets[at] === null ? [] : `${title}: ${item.facets[at]}`));
  const about = element("p", { className: "note" }, [`item_id ${item.id}`, `id in its file: ${item.source}`, ...facets].join("; "));
  return [...shadings(item, state), table(["run", ...masks], rows), about];
}

function margins(item, state) {
  const { group, run, other, mask } = state;
  const figure = (...parts) => element("span", { className: "margin" }, ...parts);
  const own = marginOf(item, group, run, mask);
  if (!other) return figure(margin(own));
  const theirs = marginOf(item, group, other, mask);
  const difference = whyUnlike(state) ? [] : [" ", figure("difference ", element("strong", {}, signed(own - theirs)))];
  return element("span", { className: "margins" }, figure(`${run} `, margin(own)), " ", figure(`${other} `, margin(theirs)), ...difference);
}

export function entry(item, state) {
  const summary = element("summary", { id: `item-${item.id}` }, sentence(item), " ", margins(item, state));
  const fold = element("details", {}, summary);
  fold.dataset.item = item.id;
  fold.addEventListener("toggle", () => fold.append(...details(item, state)), { once: true, capture: true });
  fold.open = `${item.id}` === state.open;
  return element("li", {}, fold);
}
