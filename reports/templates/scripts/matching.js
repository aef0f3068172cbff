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
  return item.margins[group.runs.indexOf(run)][group.conditions.indexOf(mask)];
}

function* filters({ group, run, mask, outcome, other, search, facets }) {
  const margin = (item, ofRun = run) => marginOf(item, group, ofRun, mask);
  yield [(item) => margin(item) !== null, `${group.where}\n    and run = ${literal(run)} and condition = ${literal(mask)} and margin is not null`];
  for (const [name, level] of Object.entries(facets)) {
    const at = Object.keys(group.facets).indexOf(name);
    const [, sql] = group.facets[name];
    yield [(item) => (item.facets[at] ?? NOT_KNOWN) === level, `coalesce((${sql})::varchar, '${NOT_KNOWN}') = ${literal(level)}`];
  }
  if (outcome) yield [(item) => margin(item) > 0 === (outcome === "right"), `margin ${outcome === "right" ? ">" : "<="} 0`];
  if (other) {
    const theirs = `select item_id, margin <= 0 from predictions where run = ${literal(other)} and condition = ${literal(mask)}`;
    const disagrees = (item) => margin(item, other) !== null && margin(item, other) > 0 !== margin(item) > 0;
    yield [disagrees, `(item_id, margin > 0) in (${theirs})`];
  }
  const wanted = folded(search.trim());
  if (wanted) {
    const found = (item) => [item.words.join(""), item.source].some((text) => folded(text).includes(wanted)) || `${item.id}` === wanted;
    const within = ["text", "source_id"].map((column) => `contains(${foldedSql(column)}, ${literal(wanted)})`);
    yield [found, `(${[...within, `item_id::varchar = ${literal(wanted)}`].join("\n        or ")})`];
  }
}

export function matching(state) {
  const { group, run, mask } = state;
  const tests = [...filters(state)];
  const items = group.items.filter((item) => tests.every(([keeps]) => keeps(item)));
  items.sort((a, b) => marginOf(a, group, run, mask) - marginOf(b, group, run, mask));
  const lines = ["select item_id, source_id, text, margin", "from predictions", `where ${tests.map(([, sql]) => sql).join("\n    and ")}`];
  if (group.items.length < group.n_in_all) {
    lines.push("    -- The page lists a sample. Without the next line, the query finds all such items.");
    lines.push(`    and item_id in (${group.items.map((item) => item.id).join(", ")})`);
  }
  return { items, sql: [...lines, "order by 4, item_id"].join("\n") };
}
