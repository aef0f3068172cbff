-- What each patch and direction does, by slot and layer, with the values weighed equally: recovery, flips and the change of margin.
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
    where experiment in ('patch', 'direction')
    group by cell, cluster_id, value, item_id
),

-- The values weigh equally if each has the two clusters that an interval needs.
by_cluster as (
    select
        cell_id, cluster_id,
        case when is_balanced then value else '' end as stratum,
        count(*) as n,
        sum(effect) as effects,
        sum(donor_effect) as donor_effects,
        sum(flipped) as n_flipped,
        sum(donor_flipped) as n_donor_flipped
    from by_item
    inner join (
        select cell_id, bool_and(value is not null and n_clusters > 1) as is_balanced
        from (select cell_id, value, count(distinct cluster_id) as n_clusters from by_item group by cell_id, value)
        group by cell_id
    ) using (cell_id)
    group by cell_id, cluster_id, stratum
),

measures as (
    select
        cell_id, stratum, cluster_id, n, 1 as arm, 1 as sign,
        unnest(['effect', 'donor', 'flips', 'donor flips']) as measure,
        unnest([false, false, true, true]) as is_share,
        unnest([effects, donor_effects, n_flipped, n_donor_flipped]) as total
    from by_cluster
),

cells as (
    select
        cell_id,
        max(n) as n,
        max(n_clusters) as n_clusters,
        min(df) as df,
        max(estimate) filter (where measure = 'flips') as flips,
        max(low) filter (where measure = 'flips') as flips_low,
        max(high) filter (where measure = 'flips') as flips_high,
        max(estimate) filter (where measure = 'donor flips') as donor_flips,
        max(estimate) filter (where measure = 'effect') as mean_effect,
        max(low) filter (where measure = 'effect') as effect_low,
        max(high) filter (where measure = 'effect') as effect_high,
        max(estimate) filter (where measure = 'donor') as donor_effect,
        bool_or(low > 0 or high < 0) filter (where measure = 'donor') as has_way
    from agreebase_estimates('measures')
    group by cell_id
),

-- Recovery is a ratio of means. By the delta method, it has the interval of the mean of these figures.
-- Where the donor's whole context has no clear effect, there is nothing to recover.
ratios as (
    select
        cell_id, stratum, cluster_id, by_cluster.n, 1 as arm, 1 as sign, '' as measure, false as is_share,
        (effects + mean_effect * (by_cluster.n - donor_effects / donor_effect)) / donor_effect as total
    from by_cluster
    inner join cells using (cell_id)
    where has_way
)

select
    cell.*, cells.n,
    cells.n_clusters as n_pairs,
    recoveries.estimate as recovery,
    recoveries.low as recovery_low,
    recoveries.high as recovery_high,
    flips, flips_low, flips_high, donor_flips, mean_effect, effect_low, effect_high, donor_effect, is_stale, cells.df
from cells
left join agreebase_estimates('ratios') as recoveries using (cell_id)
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
