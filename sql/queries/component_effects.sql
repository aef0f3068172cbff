-- What a real patch inside a block does: of its attention, its MLP, or one head, neuron or dimension. The values weigh equally.
with by_item as (
    select
        struct_pack(run, dataset, phenomenon, feature, donor_kind, component, role := slot, layer := first_layer, head, unit) as cell,
        is_control,
        dense_rank() over (order by cell, is_control) as cell_id,
        cluster_id, value, effect, is_stale,
        donor_margin - baseline_margin as donor_effect,
        (is_correct != is_baseline_correct)::integer as flipped,
        ((donor_margin > 0) != is_baseline_correct)::integer as donor_flipped
    from agreebase_placed_interventions
    where component != 'residual' and n_units is null
),

figures as (
    select *
    from agreebase_recoveries('by_item')
    inner join (
        select cell_id, any_value(cell) as cell, any_value(is_control) as is_control, bool_or(is_stale) as is_stale
        from by_item
        group by cell_id
    ) using (cell_id)
)

select
    cell.*, n, n_pairs, recovery, recovery_low, recovery_high, control_recovery,
    flips, flips_low, flips_high, mean_effect, effect_low, effect_high, control_effect, donor_effect, is_stale, df
from figures
left join (
    select cell as same_cell, recovery as control_recovery, mean_effect as control_effect from figures where is_control
) on cell is not distinct from same_cell
where not is_control
order by cell
