-- Wilson's 95% interval for k successes in n independent trials.
create or replace macro wilson_low(k, n) as
    case when n > 0 then greatest(0, (k + 1.9207294 - 1.959964 * sqrt(k * (n - k) / n + 0.9603647)) / (n + 3.8414588)) end;
create or replace macro wilson_high(k, n) as
    1 - wilson_low(n - k, n);

-- The 97.5th percentile of Student's distribution. Past the table it is Fisher's series, good to five decimals.
create or replace macro agreebase_t(df) as
    case
        when df = 1 then 12.7062047
        when df = 2 then 4.3026527
        when df = 3 then 3.1824463
        when df = 4 then 2.7764451
        when df = 5 then 2.5705818
        when df = 6 then 2.4469119
        when df = 7 then 2.3646243
        when df = 8 then 2.3060041
        when df > 8 then 1.959964 + 2.372271 / df + 2.822499 / df ** 2 + 2.55585 / df ** 3 + 1.589534 / df ** 4
    end;

-- An aggregate: how far the interval of a mean over seeds reaches on one side, from that end of each seed's own (Zou and
-- Donner's MOVER). Two seeds share a fifth of their test clusters, so their errors correlate by 0.2.
create or replace macro agreebase_reach_over_seeds(estimate, seed_end) as
    sqrt(sum((estimate - seed_end) ** 2) * (1 + 0.2 * (count(estimate) - 1))) / count(estimate);

-- Every estimate over items, with its 95% interval. Clusters are independent, and the items of one are not.
-- An estimate is a signed sum of the means of its arms, averaged over its strata. A plain mean has one of each, a
-- balanced one has a stratum for each value, and a difference has two arms.
-- The named relation has cell_id and measure, which tell the estimates apart; is_share, true for a mean of 0 and 1; and
-- a row for each stratum, arm (with its sign) and cluster_id, with its n items and the total of their figures.
create or replace macro agreebase_estimates(relation) as table
with agreebase_observed as (
    select * from query_table(relation)
),

agreebase_parts as (
    select
        cell_id, measure, stratum, arm,
        any_value(is_share) as is_share,
        any_value(sign) / count(distinct stratum) over (partition by cell_id, measure) as weight,
        sum(n) as n_items,
        sum(total) / sum(n) as mean,
        count(*) as n_clusters,
        least(count_if(total > 0), count_if(total < n)) as n_with_rarer_outcome
    from agreebase_observed
    group by cell_id, measure, stratum, arm
),

-- Bell and McCaffrey's CR2: a cluster's residual, over the root of the share of its part that it is not.
agreebase_pulls as (
    select
        cell_id, measure,
        sum(weight * (total - n * mean) / sqrt(nullif(n_items * (n_items - n), 0))) as pull,
        abs(sum(weight * total / n_items)) > 1e-12 as has_net_success,
        abs(sum(weight * (n - total) / n_items)) > 1e-12 as has_net_failure
    from agreebase_observed
    inner join agreebase_parts using (cell_id, measure, stratum, arm)
    group by cell_id, measure, cluster_id
),

-- The spread of a share cannot be told from under five clusters that have the rarer outcome.
agreebase_spreads as (
    select
        cell_id, measure,
        count(*) as n_in_all,
        sum(pull ** 2) as variance,
        least(count_if(has_net_success), count_if(has_net_failure)) < 5 as is_sparse
    from agreebase_pulls
    group by cell_id, measure
),

agreebase_whole_arms as (
    select
        cell_id, measure, arm,
        count(*) as n_clusters_of_arm,
        least(count_if(has_success), count_if(has_failure)) as n_of_arm_with_rarer_outcome
    from (
        select cell_id, measure, arm, sum(total) > 0 as has_success, sum(total) < sum(n) as has_failure
        from agreebase_observed
        where is_share and stratum::varchar != ''
        group by cell_id, measure, arm, cluster_id
    )
    group by cell_id, measure, arm
),

-- So a difference of shares allows for what it has not seen. Each arm gets half an item of the other outcome, as in
-- Agresti and Min's interval; or a whole cluster, where that outcome is rare. A stratum that has all the clusters of its
-- arm goes by that arm's outcomes, as a plain difference would.
agreebase_arms as (
    select
        cell_id, measure, is_share, n_in_all, variance, is_sparse,
        sum(weight * mean) as estimate,
        sum(weight) as weight_of_arm,
        sum(n_items) as n_of_arm,
        min(n_clusters) as fewest_clusters,
        sum(weight ** 2 / n_items) as over_items,
        sum(weight ** 2 / n_clusters) as over_clusters,
        sum(abs(weight) * case
            when is_sparse then 1 / n_clusters
            when n_clusters = n_clusters_of_arm and n_of_arm_with_rarer_outcome >= 5 then sqrt(0.5) / n_items
            when n_with_rarer_outcome < 5 then 1 / n_clusters
            else sqrt(0.5) / n_items
        end) as unseen
    from agreebase_parts
    inner join agreebase_spreads using (cell_id, measure)
    left join agreebase_whole_arms using (cell_id, measure, arm)
    group by cell_id, measure, is_share, n_in_all, variance, is_sparse, arm
),

agreebase_sums as (
    select
        cell_id, measure, is_share, n_in_all, is_sparse,
        count(*) > 1 as is_difference,
        sum(estimate) as figure,
        sum(n_of_arm) as n,
        min(fewest_clusters) - 1 as df,
        sqrt(variance + case when is_share and is_difference then sum(unseen ** 2) else 0 end) as std_error,
        case when is_share then sum(abs(weight_of_arm)) / 2 end as widest,
        1 / sum(over_items) as worth_of_items,
        least(1 / sum(over_clusters), n_in_all) as worth_of_clusters
    from agreebase_arms
    group by cell_id, measure, is_share, n_in_all, variance, is_sparse
),

-- A share gets Wilson's interval at Korn and Graubard's effective sample size. All else gets Student's.
agreebase_sized as (
    select
        *,
        agreebase_t(df) * std_error as reach,
        case
            when df + 1 = n then n
            when is_sparse or df = 0 then worth_of_clusters
            else least(worth_of_items, figure * (1 - figure) * 3.8414588 / nullif(reach ** 2, 0))
        end as worth
    from agreebase_sums
)

select
    cell_id, measure, df, std_error,
    n::bigint as n,
    n_in_all as n_clusters,
    figure as estimate,
    case
        when is_share and not is_difference then wilson_low(least(figure, 1) * worth, worth)
        when df > 0 then greatest(figure - reach, -widest)
    end as low,
    case
        when is_share and not is_difference then wilson_high(least(figure, 1) * worth, worth)
        when df > 0 then least(figure + reach, widest)
    end as high
from agreebase_sized;

-- Accuracy, balanced accuracy and the mean margin of each cell, with their intervals.
-- The named relation has a row for each item in each cell: cell, cluster_id, value, is_correct and margin.
create or replace macro accuracy_by_cell(relation) as table
with agreebase_counts as (
    select
        cell, value, cluster_id,
        dense_rank() over (order by cell) as cell_id,
        count(*) as n,
        count_if(is_correct)::double as n_right,
        sum(margin) as margins
    from query_table(relation)
    where is_correct is not null
    group by cell, value, cluster_id
),

agreebase_cells as (
    select
        cell_id,
        any_value(cell) as cell,
        count(value) as n_values,
        coalesce(sum(n_of_value) filter (where value is not null), 0)::bigint as n_with_value,
        max(n_of_value) filter (where value is not null) / n_with_value as majority_baseline
    from (select cell_id, value, any_value(cell) as cell, sum(n) as n_of_value from agreebase_counts group by cell_id, value)
    group by cell_id
),

agreebase_pooled as (
    select cell_id, cluster_id, sum(n) as n, sum(n_right) as n_right, sum(margins) as margins
    from agreebase_counts
    group by cell_id, cluster_id
),

agreebase_measures as (
    select *, 1 as arm, 1 as sign
    from (
        select
            cell_id, unnest(['accuracy', 'margin']) as measure, unnest([true, false]) as is_share, '' as stratum,
            cluster_id, n, unnest([n_right, margins]) as total
        from agreebase_pooled
        union all
        select cell_id, 'balanced', true, value, cluster_id, n, n_right
        from agreebase_counts
        where value is not null and cell_id in (select cell_id from agreebase_cells where n_values > 1)
    )
    where total is not null
)

select
    any_value(cell) as cell,
    max(n) filter (where measure = 'accuracy') as n,
    max(estimate) filter (where measure = 'accuracy') as accuracy,
    max(low) filter (where measure = 'accuracy') as ci_low,
    max(high) filter (where measure = 'accuracy') as ci_high,
    max(estimate) filter (where measure = 'balanced') as balanced_accuracy,
    max(low) filter (where measure = 'balanced') as balanced_low,
    max(high) filter (where measure = 'balanced') as balanced_high,
    any_value(majority_baseline) as majority_baseline,
    any_value(n_with_value) as n_with_value,
    max(estimate) filter (where measure = 'margin') as mean_margin,
    max(low) filter (where measure = 'margin') as margin_low,
    max(high) filter (where measure = 'margin') as margin_high,
    max(n_clusters) as n_clusters
from agreebase_estimates('agreebase_measures')
inner join agreebase_cells using (cell_id)
group by cell_id
order by cell_id;

-- The paired change of accuracy and of the margin in each cell: plain, and with the values weighed equally.
-- The named relation has a row for each item in each cell: cell, cluster_id, value, is_correct, was_correct and effect.
create or replace macro change_by_cell(relation) as table
with agreebase_counts as (
    select
        cell, value, cluster_id,
        dense_rank() over (order by cell) as cell_id,
        count(*) as n,
        count_if(is_correct)::double as n_right,
        count_if(was_correct)::double as n_were_right,
        sum(effect) as effects
    from query_table(relation)
    where is_correct is not null and was_correct is not null
    group by cell, value, cluster_id
),

-- A value needs two clusters for an interval. With no two such values in half the items, the plain figure stands.
agreebase_values as (
    select
        cell_id, value,
        any_value(cell) as cell,
        sum(n) as n_of_value,
        sum(n_right) as n_right,
        sum(n_were_right) as n_were_right,
        value is not null and count(*) > 1 as is_weighed,
        sum(is_weighed::integer) over (partition by cell_id) > 1
            and 2 * sum(is_weighed::integer * n_of_value) over (partition by cell_id) >= sum(n_of_value) over (partition by cell_id)
            as is_balanced
    from agreebase_counts
    group by cell_id, value
),

agreebase_cells as (
    select
        cell_id,
        any_value(cell) as cell,
        sum(n_of_value)::bigint as n_items,
        sum(n_right) / n_items as accuracy,
        sum(n_were_right) / n_items as baseline_accuracy
    from agreebase_values
    group by cell_id
),

agreebase_strata as (
    select
        cell_id, 'plain' as weighing, '' as stratum, cluster_id,
        sum(n) as n, sum(n_right) as n_right, sum(n_were_right) as n_were_right, sum(effects) as effects
    from agreebase_counts
    group by cell_id, cluster_id
    union all
    select cell_id, 'even', value, cluster_id, n, n_right, n_were_right, effects
    from agreebase_counts
    semi join (select cell_id, value from agreebase_values where is_balanced and is_weighed) using (cell_id, value)
),

agreebase_measures as (
    select *
    from (
        select
            cell_id, stratum, cluster_id, n,
            unnest([weighing, weighing, weighing || ' effect']) as measure,
            unnest([true, true, false]) as is_share,
            unnest([1, 2, 1]) as arm,
            unnest([1, -1, 1]) as sign,
            unnest([n_right, n_were_right, effects]) as total
        from agreebase_strata
    )
    where total is not null
)

select
    any_value(cell) as cell,
    any_value(n_items) as n,
    any_value(baseline_accuracy) as baseline_accuracy,
    any_value(accuracy) as accuracy,
    max(estimate) filter (where measure = 'plain') as difference,
    max(low) filter (where measure = 'plain') as difference_low,
    max(high) filter (where measure = 'plain') as difference_high,
    max(estimate) filter (where measure = 'plain effect') as mean_effect,
    max(low) filter (where measure = 'plain effect') as effect_low,
    max(high) filter (where measure = 'plain effect') as effect_high,
    coalesce(max(estimate) filter (where measure = 'even'), difference) as balanced_difference,
    coalesce(max(low) filter (where measure = 'even'), difference_low) as balanced_low,
    coalesce(max(high) filter (where measure = 'even'), difference_high) as balanced_high,
    coalesce(max(estimate) filter (where measure = 'even effect'), mean_effect) as balanced_effect,
    coalesce(max(low) filter (where measure = 'even effect'), effect_low) as balanced_effect_low,
    coalesce(max(high) filter (where measure = 'even effect'), effect_high) as balanced_effect_high,
    min(df) as df
from agreebase_estimates('agreebase_measures')
inner join agreebase_cells using (cell_id)
group by cell_id
order by cell_id;

-- What attractors do to accuracy in each cell: the difference from the items with none, within each value that both
-- groups have in two clusters. The values weigh equally, or a preference for one value would pass for attraction.
-- The named relation has cell, cluster_id, value, has_attractor and is_correct.
create or replace macro agreebase_attraction(relation) as table
with agreebase_counts as (
    select
        cell, cluster_id,
        dense_rank() over (order by cell) as cell_id,
        coalesce(value, '') as stratum,
        case when has_attractor then 1 else -1 end as sign,
        count(*) as n,
        count_if(is_correct)::double as total
    from query_table(relation)
    where is_correct is not null
    group by cell, value, has_attractor, cluster_id
),

-- Items of no known value count only where there are no others.
agreebase_values as (
    select
        cell_id, stratum,
        any_value(cell) as cell,
        sum(n) filter (where sign = 1) as n_with,
        sum(total) filter (where sign = 1) / n_with as share_with,
        sum(total) filter (where sign = -1) / sum(n) filter (where sign = -1) as share_without
    from agreebase_counts
    group by cell_id, stratum
    having count_if(sign = 1) > 1 and count_if(sign = -1) > 1
    qualify stratum != '' or count(*) over (partition by cell_id) = 1
),

agreebase_measures as (
    select cell_id, '' as measure, true as is_share, stratum, sign as arm, sign, cluster_id, n, total
    from agreebase_counts
    semi join agreebase_values using (cell_id, stratum)
)

select
    any_value(cell) as cell,
    sum(n_with)::bigint as n_compared,
    nullif(string_agg(stratum, ', ' order by stratum), '') as compared_values,
    avg(share_without) as accuracy_without,
    avg(share_with) as accuracy_with,
    any_value(estimate) as effect,
    any_value(low) as effect_low,
    any_value(high) as effect_high,
    any_value(df) as df
from agreebase_estimates('agreebase_measures')
inner join agreebase_values using (cell_id)
group by cell_id;
