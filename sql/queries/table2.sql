-- The paper's Table 2: accuracy under its five conditions, overall and by attractors, each on the fair targets that can have it.
with subsets as (
    select
        *,
        unnest(['all', case when n_attractors < 2 then n_attractors::varchar when n_attractors >= 2 then '2+' end]) as attractors
    from agreebase_mask_pairs
    where condition in ('none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both')
),

outcomes as (
    select
        struct_pack(run, dataset, phenomenon, feature, attractors, condition) as cell,
        cluster_id, value, is_correct, was_correct, null::double as margin, null::double as effect
    from subsets
    where attractors is not null
),

masked as (
    select * from outcomes where cell.condition != 'none'
)

select
    cell.*,
    levels.n, levels.accuracy, ci_low, ci_high, balanced_accuracy, majority_baseline,
    difference, difference_low, difference_high,
    baseline_accuracy as unmasked_accuracy,
    levels.balanced_low as balanced_accuracy_low,
    levels.balanced_high as balanced_accuracy_high,
    balanced_difference, changes.balanced_low, changes.balanced_high
from accuracy_by_cell('outcomes') as levels
left join change_by_cell('masked') as changes (same_cell) on cell is not distinct from same_cell
order by
    cell.run, cell.dataset, cell.phenomenon, cell.feature, cell.attractors != 'all', cell.attractors,
    list_position(['none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both'], cell.condition)
