"""The tables behind docs/replication.md, as CSV files."""

from agreebase.analyses.probes.cells import PAPER_PATTERNS

NAMED = (
    *("table2", "attractor_effects", "heuristics", "table1", "probes_by_pos", "attractors_by_slot"),
    *("probes_by_slot", "sparse_summary", "swap_effects", "skip_reasons"),
)
MAKE_UP = """
select
    dataset, items,
    count(*) as n,
    avg((value = 'Sing')::integer) as singular,
    avg((n_attractors = 0)::integer) as no_attractor,
    avg((n_attractors = 1)::integer) as one_attractor,
    avg((n_attractors >= 2)::integer) as more_attractors,
    avg((pattern = ?)::integer) as first_pattern,
    avg((pattern = ?)::integer) as second_pattern
from (select *, unnest(['all', if(is_recovered, 'recovered', 'not recovered')]) as items from items)
group by all
order by all
"""
# `subsets` has a row for each item in each subset that it belongs to.
ACCURACY = """
with subsets as (
    select *, unnest([
        'all',
        if(n_heuristics <= 1, 'at most one heuristic is right', null),
        if(guess_noun_before_que != value, 'the noun before que misleads', null),
        if(guess_closest_noun != value, 'the closest noun misleads', null),
        if(n_attractors > 0, 'with', 'without') || ' an attractor',
        if(n_pieces_correct = n_pieces_wrong, 'equal pieces, ' || if(n_attractors > 0, 'with', 'without'), null)
    ]) as subset
    from unmasked
    where is_correct is not null
),

by_value as (
    select run, dataset, subset, items, value, count(*) as n_value, count_if(is_correct) as n_right
    from subsets, unnest(['all', 'not recovered']) as kinds (items)
    where subset is not null and (items = 'all' or not is_recovered)
    group by all
)

select
    run, dataset, subset, items,
    sum(n_value)::bigint as n,
    sum(n_right) / n as accuracy,
    wilson_low(sum(n_right), n) as ci_low,
    wilson_high(sum(n_right), n) as ci_high,
    max(n_value) / n as majority_baseline,
    if(count(*) > 1, avg(n_right / n_value), null) as balanced_accuracy,
    balanced_accuracy - mean_reach(n_right / n_value, wilson_low(n_right, n_value)) as balanced_low,
    balanced_accuracy + mean_reach(n_right / n_value, wilson_high(n_right, n_value)) as balanced_high
from by_value
group by run, dataset, subset, items
order by run, dataset, subset, items
"""
QUE_AGAINST_ANTECEDENT = """
select
    run, dataset,
    count(*) as n,
    count_if(que.is_correct > antecedent.is_correct) as n_gained,
    count_if(que.is_correct < antecedent.is_correct) as n_lost,
    (n_gained - n_lost) / n as difference,
    paired_low(n_gained, n_lost, n) as difference_low,
    paired_high(n_gained, n_lost, n) as difference_high
from predictions as que
inner join predictions as antecedent using (run, dataset, item_id)
where que.condition = 'mask_relativizer' and antecedent.condition = 'mask_controller'
group by run, dataset
order by run, dataset
"""


def write_tables(warehouse, folder):
    tables = {name: warehouse.query(name) for name in NAMED} | {
        "make_up": warehouse.query(MAKE_UP, list(PAPER_PATTERNS)),
        "accuracy": warehouse.query(ACCURACY),
        "que_against_antecedent": warehouse.query(QUE_AGAINST_ANTECEDENT),
    }
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        for column in (own for own in table if own.dtype.is_nested()):
            table = table.with_columns(column.list.join(" "))
        table.write_csv(folder / f"{name}.csv")
    return folder
