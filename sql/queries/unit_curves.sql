-- How few units carry the agreement: the top 1, 2, 4 and so on by attribution, really patched together in held-out clusters.
-- Beside each set stand random sets of its size, and the same set from a donor of the item's own value. The values weigh equally.
with by_item as (
    select
        struct_pack(run, dataset, phenomenon, feature, donor_kind, component, role := slot, layer := first_layer, n_units) as cell,
        method,
        dense_rank() over (order by cell, method) as cell_id,
        cluster_id, value,
        avg(effect) as effect,
        avg(donor_margin - baseline_margin) as donor_effect,
        avg((is_correct != is_baseline_correct)::integer) as flipped,
        avg(((donor_margin > 0) != is_baseline_correct)::integer) as donor_flipped,
        bool_or(is_stale) as is_stale
    from agreebase_placed_interventions
    where n_units is not null
    group by cell, method, cluster_id, value, item_id
),

figures as (
    select *
    from agreebase_recoveries('by_item')
    inner join (
        select cell_id, any_value(cell) as cell, any_value(method) as method, bool_or(is_stale) as is_stale
        from by_item
        group by cell_id
    ) using (cell_id)
)

select
    cell.*, n, n_pairs, recovery, recovery_low, recovery_high, random_recovery, random_low, random_high, control_recovery,
    flips, flips_low, flips_high, mean_effect, effect_low, effect_high, random_effect, control_effect, donor_effect, is_stale, df
from figures
left join (
    select
        cell as random_cell, recovery as random_recovery, recovery_low as random_low, recovery_high as random_high,
        mean_effect as random_effect
    from figures
    where method = 'random_units'
) on cell is not distinct from random_cell
left join (
    select cell as control_cell, recovery as control_recovery, mean_effect as control_effect
    from figures
    where method = 'top_units_same_value'
) on cell is not distinct from control_cell
where method = 'top_units'
order by cell
