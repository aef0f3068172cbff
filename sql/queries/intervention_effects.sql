-- The paired effect of each intervention on layers, heads and erasures: on accuracy, and on the margin.
with paired as (
    select
        struct_pack(
            run, dataset, phenomenon, feature, experiment, method, intervention,
            condition, first_layer, last_layer, head, heads, predicate, n_dimensions
        ) as cell,
        *,
        is_baseline_correct as was_correct
    from interventions
    where experiment not in ('words', 'patch', 'direction') -- Those have queries of their own.
        and not is_repeat
),

checks as (
    select
        cell,
        bool_or(is_stale) as is_stale,
        max(probe_before) as probe_before,
        max(probe_after) as probe_after,
        max(probe_after_low) as probe_after_low,
        max(probe_after_high) as probe_after_high,
        max(probe_chance) as probe_chance,
        max(n_probed) as n_probed
    from paired
    group by cell
)

select
    cell.*,
    n, baseline_accuracy, accuracy, difference, difference_low, difference_high, mean_effect, effect_low, effect_high,
    checks.* exclude (same_cell),
    balanced_difference, balanced_low, balanced_high, balanced_effect, balanced_effect_low, balanced_effect_high, df
from change_by_cell('paired') as changes
inner join checks as checks (same_cell) on cell is not distinct from same_cell
order by cell.run, cell.dataset, cell.phenomenon, cell.feature, cell.experiment, cell.condition, cell.predicate, cell.first_layer, cell.head, cell.method
