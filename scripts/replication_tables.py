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
        if(n_attractors > 0, 'with', 'without') || ' an attractor'
    ]) as subset
    from unmasked
    where is_correct is not null
),

outcomes as (
    select struct_pack(run, dataset, subset, items) as cell, cluster_id, value, is_correct, margin
    from subsets, unnest(['all', 'not recovered']) as kinds (items)
    where subset is not null and (items = 'all' or not is_recovered)
)

select
    cell.*, n, accuracy, ci_low, ci_high, majority_baseline,
    balanced_accuracy, balanced_low, balanced_high
from accuracy_by_cell('outcomes')
"""
QUE_AGAINST_ANTECEDENT = """
with paired as (
    select
        struct_pack(run, dataset) as cell, que.cluster_id, que.value, que.is_correct,
        antecedent.is_correct as was_correct,
        que.margin - antecedent.margin as effect
    from predictions as que
    inner join predictions as antecedent using (run, dataset, item_id)
    where que.condition = 'mask_relativizer' and antecedent.condition = 'mask_controller'
)

select cell.*, n, difference, difference_low, difference_high from change_by_cell('paired')
"""


def write_tables(warehouse, folder):
    tables = {name: warehouse.query(name) for name in NAMED} | {
        "make_up": warehouse.query(MAKE_UP, list(PAPER_PATTERNS)),
        "accuracy": warehouse.query(ACCURACY),
        "que_against_antecedent": warehouse.query(QUE_AGAINST_ANTECEDENT),
    }
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        for column in (column for column in table if column.dtype.is_nested()):
            table = table.with_columns(column.list.join(" "))
        table.write_csv(folder / f"{name}.csv")
    return folder
