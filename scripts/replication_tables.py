"""The tables behind docs/replication.md, as CSV files."""

from agreebase.analyses.probes.cells import PAPER_PATTERNS

NAMED = (
    *("table2", "attractor_effects", "heuristics", "table1", "probes_by_pos", "attractors_by_slot"),
    *("probes_by_slot", "sparse_summary", "swap_effects", "skip_reasons", "mask_effects"),
    *("attractor_effects_within_distance", "component_effects", "unit_curves", "attention_by_head"),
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

select cell.*, n, balanced_difference, balanced_low, balanced_high from change_by_cell('paired')
"""
# Each derived item beside its source, where the model scored both.
CONTROLS = """
with paired as (
    select
        struct_pack(copy.run, copy.dataset) as cell, copy.cluster_id, copy.value,
        copy.is_correct, copy.margin,
        source.is_correct as was_correct,
        copy.margin - source.margin as effect
    from unmasked as copy
    inner join unmasked as source on copy.source_item_id = source.item_id and copy.run = source.run
    where copy.is_correct is not null and source.is_correct is not null
)

select
    unnest(level.cell), level.n, level.accuracy, ci_low, ci_high, level.majority_baseline,
    level.balanced_accuracy, level.balanced_low, level.balanced_high,
    level.accuracy - difference as source_accuracy, difference, difference_low, difference_high
from accuracy_by_cell('paired') as level
inner join change_by_cell('paired') as change on level.cell is not distinct from change.cell
order by all
"""
MIRRORED_PAIRS = """
with outcomes as (
    select
        unnest([
            struct_pack(singular.run, outcome := 'the singular is right'),
            struct_pack(singular.run, outcome := 'the plural is right'),
            struct_pack(singular.run, outcome := 'both are right'),
            struct_pack(singular.run, outcome := 'the flip favours the new form')
        ]) as cell,
        unnest([
            singular.is_correct,
            plural.is_correct,
            singular.is_correct and plural.is_correct,
            singular.margin + plural.margin > 0
        ]) as is_correct,
        singular.cluster_id, null::varchar as value, null::double as margin
    from unmasked as singular
    inner join unmasked as plural on singular.twin_id = plural.item_id and singular.run = plural.run
    where singular.dataset = 'novels-mirror' and singular.value = 'Sing'
        and singular.margin + plural.margin is not null
)

select cell.*, n, accuracy as share, ci_low, ci_high from accuracy_by_cell('outcomes') order by all
"""


def write_tables(warehouse, folder):
    tables = {name: warehouse.query(name) for name in NAMED} | {
        "make_up": warehouse.query(MAKE_UP, list(PAPER_PATTERNS)),
        "accuracy": warehouse.query(ACCURACY),
        "controls": warehouse.query(CONTROLS),
        "mirrored_pairs": warehouse.query(MIRRORED_PAIRS),
        "que_against_antecedent": warehouse.query(QUE_AGAINST_ANTECEDENT),
    }
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        for column in (column for column in table if column.dtype.is_nested()):
            table = table.with_columns(column.list.join(" "))
        table.write_csv(folder / f"{name}.csv")
    return folder
