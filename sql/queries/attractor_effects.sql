-- Accuracy by attractors under each condition, with and without the recovered items, and the attractors' effect on it.
with outcomes as (
    select
        run, dataset, phenomenon, feature, condition, cluster_id, value,
        unnest(['all', case when is_recovered then 'recovered' else 'not recovered' end]) as items,
        case when n_attractors < 2 then n_attractors::varchar else '2+' end as attractors,
        case when condition = 'none' then margin when is_target_fair then target_margin end > 0 as is_correct
    from predictions
    anti join agreebase_uneven_masks using (run, condition, item_id)
    where n_attractors is not null and not is_repeat
),

levels as (
    select
        struct_pack(run, dataset, phenomenon, feature, items, condition, attractors) as cell,
        cluster_id, value, is_correct, null::double as margin
    from outcomes
),

-- The items with no attractor stand beside each of the other levels.
contrasts as (
    select
        struct_pack(run, dataset, phenomenon, feature, items, condition, attractors := level) as cell,
        cluster_id, value, is_correct, attractors != '0' as has_attractor, 1 as copies
    from (select *, unnest(case when attractors = '0' then ['1', '2+'] else [attractors] end) as level from outcomes)
)

select
    cell.*,
    n, accuracy, ci_low, ci_high, majority_baseline, balanced_accuracy, balanced_low, balanced_high,
    effect, effect_low, effect_high, compared_values, n_compared, df
from accuracy_by_cell('levels') as levels
left join agreebase_attraction('contrasts') as effects (same_cell) on cell is not distinct from same_cell
order by cell.run, cell.dataset, cell.phenomenon, cell.feature, cell.items, cell.condition != 'none', cell.condition, cell.attractors
