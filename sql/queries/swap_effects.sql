-- What each patch and each direction does, by slot and layer: recovery as a ratio of means, flips, and the change of margin.
with swaps as (
    select
        interventions.*,
        least(items.item_id, items.twin_id) as pair_id,
        position - target_position as from_target,
        case
            when position is null then predicate
            when position between target_position and target_end_position then 'target'
            when position = controller_position then 'controller'
            when position = relativizer_position then 'relativizer'
            when position = auxiliary_position then 'auxiliary'
            when list_contains(controller_group, position) then 'determiner or modifier'
            when position = target_position - 1 then 'word before the target'
            when position > target_position then 'after the target'
            when position > relativizer_position then 'after the relativizer'
            when position > controller_position then 'after the controller'
            when position < controller_position then 'before the controller'
            else 'target ' || (position - target_position)
        end as slot
    from interventions
    inner join items on interventions.item_id = items.item_id
    where experiment in ('patch', 'direction')
),

-- An item with several words in a slot counts once, with their mean.
by_item as (
    select
        run, dataset, phenomenon, feature, experiment, donor_kind, method, first_layer as layer, slot, pair_id,
        -avg(effect) as moved,
        avg(baseline_margin - donor_margin) as whole_way,
        avg((is_correct != is_baseline_correct)::integer) as flipped,
        avg(((donor_margin > 0) != is_baseline_correct)::integer) as donor_flipped,
        avg(from_target) as from_target,
        bool_or(is_stale) as is_stale
    from swaps
    group by run, dataset, phenomenon, feature, experiment, donor_kind, method, first_layer, slot, pair_id, item_id
),

-- Two twins are one independent case.
by_pair as (
    select
        *,
        sum(moved) over cell / nullif(sum(whole_way) over cell, 0) as ratio,
        sum(moved) over cell / sum(n_items) over cell as mean_moved,
        sum(whole_way) over cell / sum(n_items) over cell as mean_way
    from (
        select
            run, dataset, phenomenon, feature, experiment, donor_kind, method, layer, slot,
            count(*) as n_items, sum(moved) as moved, sum(whole_way) as whole_way, sum(flipped) as flipped,
            sum(donor_flipped) as donor_flipped, avg(from_target) as from_target, bool_or(is_stale) as is_stale
        from by_item
        group by run, dataset, phenomenon, feature, experiment, donor_kind, method, layer, slot, pair_id
    )
    window cell as (partition by run, dataset, phenomenon, feature, experiment, donor_kind, method, layer, slot)
),

cells as (
    select
        run, dataset, phenomenon, feature, experiment, donor_kind, method, layer, slot, ratio, mean_moved, mean_way,
        sum(n_items)::bigint as n,
        count(*) as n_pairs,
        sum(flipped) / n as flips,
        sum(donor_flipped) / n as donor_flips,
        mean_half_width(stddev_samp(moved - ratio * whole_way), n_pairs) / abs(avg(whole_way)) as ratio_reach,
        mean_half_width(stddev_samp(moved - mean_moved * n_items), n_pairs) / avg(n_items) as moved_reach,
        abs(mean_way) > mean_half_width(stddev_samp(whole_way - mean_way * n_items), n_pairs) / avg(n_items) as has_way,
        avg(from_target) as from_target,
        bool_or(is_stale) as is_stale
    from by_pair
    group by run, dataset, phenomenon, feature, experiment, donor_kind, method, layer, slot, ratio, mean_moved, mean_way
)

select
    run, dataset, phenomenon, feature, experiment, donor_kind, method, layer, slot, n, n_pairs,
    -- Where the donor's whole context has no clear effect, there is nothing to recover.
    case when has_way then ratio end as recovery,
    case when has_way then ratio - ratio_reach end as recovery_low,
    case when has_way then ratio + ratio_reach end as recovery_high,
    flips,
    wilson_low(flips * n_pairs, n_pairs) as flips_low,
    wilson_high(flips * n_pairs, n_pairs) as flips_high,
    donor_flips,
    -mean_moved as mean_effect,
    -mean_moved - moved_reach as effect_low,
    -mean_moved + moved_reach as effect_high,
    -mean_way as donor_effect,
    is_stale
from cells
order by
    run, dataset, phenomenon, feature, experiment, donor_kind desc, method,
    list_position(
        [
            'before the controller', 'determiner or modifier', 'controller', 'after the controller', 'relativizer',
            'after the relativizer', 'auxiliary', 'word before the target', 'target', 'after the target'
        ],
        slot
    ) nulls first,
    from_target, slot, layer
