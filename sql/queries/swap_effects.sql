-- What each patch of the residual stream and each direction does, by slot and layer, with the values weighed equally: recovery, flips and the change of margin.
-- An item with several words in a slot counts once, with their mean.
with by_item as (
    select
        struct_pack(run, dataset, phenomenon, feature, experiment, donor_kind, method, layer := first_layer, slot) as cell,
        dense_rank() over (order by cell) as cell_id,
        cluster_id, value,
        avg(effect) as effect,
        avg(donor_margin - baseline_margin) as donor_effect,
        avg((is_correct != is_baseline_correct)::integer) as flipped,
        avg(((donor_margin > 0) != is_baseline_correct)::integer) as donor_flipped,
        avg(from_target) as from_target,
        bool_or(is_stale) as is_stale
    from agreebase_placed_interventions
    where experiment in ('patch', 'direction') and component = 'residual'
    group by cell, cluster_id, value, item_id
)

select
    cell.*, n, n_pairs, recovery, recovery_low, recovery_high,
    flips, flips_low, flips_high, donor_flips, mean_effect, effect_low, effect_high, donor_effect, is_stale, df
from agreebase_recoveries('by_item')
inner join (
    select cell_id, any_value(cell) as cell, avg(from_target) as from_target, bool_or(is_stale) as is_stale
    from by_item
    group by cell_id
) using (cell_id)
order by
    cell.run, cell.dataset, cell.phenomenon, cell.feature, cell.experiment, cell.donor_kind desc, cell.method,
    list_position(
        [
            'before the controller', 'determiner or modifier', 'controller', 'after the controller', 'relativizer',
            'after the relativizer', 'auxiliary', 'word before the target', 'target', 'after the target'
        ],
        cell.slot
    ) nulls first,
    from_target, cell.slot, cell.layer
