-- What patches recover, by cell, with the values weighed equally: recovery, flips and the change of margin, with their intervals.
-- The named relation has a row for each cell_id and item, with its cluster_id, value, effect, donor_effect, flipped and donor_flipped.
create or replace macro agreebase_recoveries(relation) as table
-- The values weigh equally if each has the two clusters that an interval needs.
with agreebase_swap_by_cluster as (
    select
        cell_id, cluster_id,
        case when is_balanced then value else '' end as stratum,
        count(*) as n,
        sum(effect) as effects,
        sum(donor_effect) as donor_effects,
        sum(flipped) as n_flipped,
        sum(donor_flipped) as n_donor_flipped
    from query_table(relation)
    inner join (
        select cell_id, bool_and(value is not null and n_clusters > 1) as is_balanced
        from (select cell_id, value, count(distinct cluster_id) as n_clusters from query_table(relation) group by cell_id, value)
        group by cell_id
    ) using (cell_id)
    group by cell_id, cluster_id, stratum
),

agreebase_swap_measures as (
    select
        cell_id, stratum, cluster_id, n, 1 as arm, 1 as sign,
        unnest(['effect', 'donor', 'flips', 'donor flips']) as measure,
        unnest([false, false, true, true]) as is_share,
        unnest([effects, donor_effects, n_flipped, n_donor_flipped]) as total
    from agreebase_swap_by_cluster
),

agreebase_swap_cells as (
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
    from agreebase_estimates('agreebase_swap_measures')
    group by cell_id
),

-- Recovery is a ratio of means. By the delta method, it has the interval of the mean of these figures.
-- Where the donor's whole context has no clear effect, there is nothing to recover.
agreebase_swap_ratios as (
    select
        cell_id, stratum, cluster_id, agreebase_swap_by_cluster.n, 1 as arm, 1 as sign, '' as measure, false as is_share,
        (effects + mean_effect * (agreebase_swap_by_cluster.n - donor_effects / donor_effect)) / donor_effect as total
    from agreebase_swap_by_cluster
    inner join agreebase_swap_cells using (cell_id)
    where has_way
)

select
    cell_id, agreebase_swap_cells.n,
    agreebase_swap_cells.n_clusters as n_pairs,
    recoveries.estimate as recovery,
    recoveries.low as recovery_low,
    recoveries.high as recovery_high,
    flips, flips_low, flips_high, donor_flips, mean_effect, effect_low, effect_high, donor_effect, agreebase_swap_cells.df
from agreebase_swap_cells
left join agreebase_estimates('agreebase_swap_ratios') as recoveries using (cell_id);
