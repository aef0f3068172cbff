// Which items the filters keep, and the SQL that keeps the same ones. Each filter is stated once, in both forms.
import { data } from "dom.js";

export const NOT_KNOWN = "not known";
const literal = (text) => `'${text.replaceAll("'", "''")}'`;

function folded(text) {
  const plain = text.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "").normalize("NFC");
  return Object.entries(data.folded).reduce((result, [from, to]) => result.replaceAll(from, to), plain);
}

function foldedSql(column) {
  const wrap = (sql, [from, to]) => `replace(${sql}, ${literal(from)}, ${literal(to)})`;
  return Object.entries(data.folded).reduce(wrap, `strip_accents(lower(${column}))`);
}

export function marginOf(item, group, run, mask) {
  return item.margins[group.runs.indexOf(run)][group.conditions.indexOf(mask)] ?? null;
}

// What a run's margins under a mask compare: "target" or "sentence".
export const scoreOf = (group, run, mask) => (mask === "none" ? group.scores[group.runs.indexOf(run)] : "target");

// Why the margins of the two chosen runs cannot be subtracted, or "" if they can.
export function whyUnlike({ group, run, other, mask }) {
  const score = scoreOf(group, run, mask);
  const isUnlike = (kind) => group.unlike[kind][group.runs.indexOf(run)].includes(group.runs.indexOf(other));
  if (score !== scoreOf(group, other, mask)) {
    const advice = isUnlike("target") || !group.conditions.includes(data.target_alone) ? "" : ` To compare their targets, choose the mask “${data.target_alone}”`;
    return `one compares whole sentences, and the other the target alone${advice && `.${advice}`}`;
  }
  if (!isUnlike(score)) return "";
  return score === "target" ? "only one of them reads the words after the target" : "they score whole sentences in different ways";
}

// The orders that the chosen runs allow, the default first. Each has its name, and its key from the two margins.
export function ordersOf(state) {
  const own = {
    lowest: ["the lowest margin", (margin) => margin, "margin"],
    highest: ["the highest margin", (margin) => -margin, "margin desc"],
  };
  if (!state.other || whyUnlike(state)) return own;
  return {
    difference: ["the largest difference, either way", (margin, theirs) => -Math.abs(margin - theirs), "abs(difference) desc"],
    behind: [`furthest behind ${state.other}`, (margin, theirs) => margin - theirs, "difference"],
    ahead: [`furthest ahead of ${state.other}`, (margin, theirs) => theirs - margin, "difference desc"],
    ...own,
  };
}

export function orderOf(state) {
  const names = Object.keys(ordersOf(state));
  return names.includes(state.order) ? state.order : names[0];
}

// A run's margin in SQL, and the test for the rows that have it. A mask has the fair target's, as in the charts.
function marginSql(group, run, mask) {
  const rows = `run = ${literal(run)} and condition = ${literal(mask === data.target_alone ? "none" : mask)}`;
  const isOwn = scoreOf(group, run, mask) === scoreOf(group, run, "none");
  return isOwn ? ["margin", `${rows} and margin is not null`] : ["target_margin", `${rows} and is_target_fair`];
}

function subsetFilter({ group, run, among }) {
  const { relation, where, members } = group.subsets[among - 1];
  const bits = atob(data.texts[members[group.runs.indexOf(run)]]);
  const kept = new Set(group.items.filter((_item, at) => (bits.charCodeAt(at >> 3) >> (at & 7)) & 1));
  return [(item) => kept.has(item), `item_id in (select item_id from ${data.texts[relation]} where run = ${literal(run)} and ${where})`];
}

function* filters(state) {
  const { group, run, mask, outcome, among, other, answers, search, facets } = state;
  const margin = (item, ofRun = run) => marginOf(item, group, ofRun, mask);
  const [column, rows] = marginSql(group, run, mask);
  yield [(item) => margin(item) !== null && (!other || margin(item, other) !== null), `${group.where}\n    and ${rows}`];
  for (const [name, levels] of Object.entries(facets)) {
    const at = Object.keys(group.facets).indexOf(name);
    const [, sql] = group.facets[name];
    yield [(item) => levels.includes(item.facets[at] ?? NOT_KNOWN), `coalesce((${sql})::varchar, '${NOT_KNOWN}') in (${levels.map(literal).join(", ")})`];
  }
  if (among) yield subsetFilter(state);
  if (outcome) yield [(item) => margin(item) > 0 === (outcome === "right"), `${column} ${outcome === "right" ? ">" : "<="} 0`];
  if (answers) {
    const doAgree = (item) => margin(item, other) > 0 === margin(item) > 0;
    yield [(item) => doAgree(item) === (answers === "agree"), `(${column} > 0) ${answers === "agree" ? "=" : "!="} (other_margin > 0)`];
  }
  const wanted = folded(search.trim());
  if (wanted) {
    const found = (item) => [item.words.join(""), item.source].some((text) => folded(text).includes(wanted)) || `${item.id}` === wanted;
    const within = ["text", "source_id"].map((column) => `contains(${foldedSql(column)}, ${literal(wanted)})`);
    yield [found, `(${[...within, `item_id::varchar = ${literal(wanted)}`].join("\n        or ")})`];
  }
}

function selectSql(state) {
  const { group, run, mask, other } = state;
  const [column] = marginSql(group, run, mask);
  const columns = `select item_id, source_id, text, ${column === "margin" ? column : `${column} as margin`}`;
  if (!other) return [columns, "from predictions"];
  const [theirs, rows] = marginSql(group, other, mask);
  return [
    `${columns}, other_margin${whyUnlike(state) ? "" : `, ${column} - other_margin as difference`}`,
    "from predictions",
    `inner join (select item_id, ${theirs} as other_margin from predictions where ${rows}) using (item_id)`,
  ];
}

export function matching(state) {
  const { group, run, mask, other } = state;
  const tests = [...filters(state)];
  const [, keyOfMargins, orderSql] = ordersOf(state)[orderOf(state)];
  const key = (item) => keyOfMargins(marginOf(item, group, run, mask), other && marginOf(item, group, other, mask));
  const items = group.items.filter((item) => tests.every(([keeps]) => keeps(item)));
  items.sort((a, b) => key(a) - key(b));
  const lines = [...selectSql(state), `where ${tests.map(([, sql]) => sql).join("\n    and ")}`];
  if (group.items.length < group.n_in_all) {
    lines.push("    -- The page lists a sample. Without the next line, the query finds all such items.");
    lines.push(`    and item_id in (${group.items.map((item) => item.id).join(", ")})`);
  }
  return { items, sql: [...lines, `order by ${orderSql}, item_id`].join("\n") };
}
