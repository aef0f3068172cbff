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
-- a row for each stratum, arm (with its sign) and cluster_id, with its n items and the total of their figures. A cluster
-- stands for so many `copies`. If their totals differ, it has one row, with their mean total and variance (`scatter`).
-- Each step reads the one before it once, so that a filter on cell_id reaches the named relation.
create or replace macro agreebase_estimates_of_copies(relation) as table
with agreebase_observed as (
    select
        *,
        sum(copies * n) over part::double as n_items,
        sum(copies * total) over part / n_items as mean
    from query_table(relation)
    window part as (partition by cell_id, measure, stratum, arm)
),

-- Bell and McCaffrey's CR2: a cluster's residual, over the root of the share of its part that it is not.
-- A cluster may have several rows, and its copies count on only the first.
agreebase_pulls as (
    select
        cell_id, measure, stratum, arm, is_share, sign, n, total, copies, n_items, mean,
        sum(sign * (total - n * mean) / sqrt(nullif(n_items * (n_items - n), 0))) over whole as pull,
        scatter / nullif(n_items * (n_items - n), 0) * sign ** 2 as scatter_of_pull,
        abs(sum(sign * total / n_items) over whole) > 1e-12 as has_net_success,
        abs(sum(sign * (n - total) / n_items) over whole) > 1e-12 as has_net_failure,
        case when row_number() over whole = 1 then copies else 0 end as copies_in_all,
        bool_or(total > 0) over in_arm as has_success,
        bool_or(total < n) over in_arm as has_failure,
        case when row_number() over in_arm = 1 then copies else 0 end as copies_in_arm
    from agreebase_observed
    window
        whole as (partition by cell_id, measure, cluster_id),
        in_arm as (partition by cell_id, measure, cluster_id, arm)
),

-- The spread of a share cannot be told from under five clusters that have the rarer outcome.
agreebase_parts as (
    select
        cell_id, measure, arm, is_share,
        any_value(n_items) as n_items,
        any_value(mean) as mean,
        count(distinct stratum) over whole as n_strata,
        sign / n_strata as weight,
        sum(copies)::bigint as n_clusters,
        least(sum(copies * (total > 0)::integer), sum(copies * (total < n)::integer)) as n_with_rarer_outcome,
        sum(sum(copies_in_all)) over whole::bigint as n_in_all,
        sum(sum(copies_in_all * (pull ** 2 + coalesce(scatter_of_pull, 0)))) over whole / n_strata ** 2 as variance,
        least(
            sum(sum(copies_in_all * has_net_success::integer)) over whole,
            sum(sum(copies_in_all * has_net_failure::integer)) over whole
        ) < 5 as is_sparse,
        sum(sum(copies_in_arm)) over in_arm as n_clusters_of_arm,
        least(
            sum(sum(copies_in_arm * has_success::integer)) over in_arm,
            sum(sum(copies_in_arm * has_failure::integer)) over in_arm
        ) as n_of_arm_with_rarer_outcome
    from agreebase_pulls
    group by cell_id, measure, stratum, arm, is_share, sign
    window
        whole as (partition by cell_id, measure),
        in_arm as (partition by cell_id, measure, arm)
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

-- The same estimates, sooner, from a relation with no `scatter`. Most clusters are of a few kinds, and one of each kind
-- stands for the others: for a share, those with the same rows; for a mean, those with one row of the same size.
create or replace macro agreebase_estimates_of_kinds(relation) as table
with agreebase_clusters as (
    select
        cell_id, measure, cluster_id, copies,
        -- The outer hash mixes the bits, so that only the same rows give the same sum.
        sum(hash(hash(stratum, arm, n, case when is_share then total end))) as kind,
        case when not is_share and count(*) > 1 then cluster_id end as own_kind,
        case when not is_share and count(*) = 1 then any_value(total) end as lone_total
    from query_table(relation)
    group by cell_id, measure, is_share, cluster_id, copies
),

agreebase_kinds as (
    select
        cell_id, measure,
        min(cluster_id) as first_id,
        sum(copies)::bigint as copies_of_kind,
        avg(lone_total) as mean_total,
        var_pop(lone_total) as scatter
    from agreebase_clusters
    group by cell_id, measure, kind, own_kind, copies
),

agreebase_kept as (
    select
        own.cell_id, own.measure, is_share, stratum, arm, sign, cluster_id, n, scatter,
        coalesce(mean_total, total) as total,
        copies_of_kind as copies
    from query_table(relation) as own
    inner join agreebase_kinds as kinds
        on own.cell_id = kinds.cell_id and own.measure = kinds.measure and cluster_id is not distinct from first_id
)

select * from agreebase_estimates_of_copies('agreebase_kept');

-- The same, with the named relation computed once. A stored macro loses the word `materialized`, unless it is in a text.
-- Without it, each step of the relation doubles the time that DuckDB 1.2 takes to plan all the steps above.
create or replace macro agreebase_estimates_by_kind(relation) as table
select *
from query('with agreebase_once as materialized (from ' || relation || ') from agreebase_estimates_of_kinds(''agreebase_once'')');

-- The same, where the named relation has no `copies`.
create or replace macro agreebase_estimates(relation) as table
with agreebase_single_clusters as (
    select cell_id, measure, is_share, stratum, arm, sign, cluster_id, n, total, 1 as copies from query_table(relation)
)

select * from agreebase_estimates_by_kind('agreebase_single_clusters');

-- accuracy_by_cell, where a cluster stands for so many `copies` that are alike in value, is_correct and margin.
create or replace macro agreebase_accuracy_of_copies(relation) as table
with agreebase_counts as (
    select
        cell, value, cluster_id, copies,
        dense_rank() over (order by cell) as cell_id,
        count(*) as n,
        count_if(is_correct)::double as n_right,
        sum(margin) as margins
    from query_table(relation)
    where is_correct is not null
    group by cell, value, cluster_id, copies
),

agreebase_cells as (
    select
        cell_id,
        any_value(cell) as cell,
        count(value) as n_values,
        coalesce(sum(n_of_value) filter (where value is not null), 0)::bigint as n_with_value,
        max(n_of_value) filter (where value is not null) / n_with_value as majority_baseline
    from (
        select cell_id, value, any_value(cell) as cell, sum(copies * n) as n_of_value
        from agreebase_counts
        group by cell_id, value
    )
    group by cell_id
),

-- Accuracy and the margin pool a cluster's values. For the balanced accuracy, each value is a stratum.
agreebase_strata as (
    select
        cell_id, cluster_id, copies,
        grouping(value) = 1 as is_pooled,
        case when is_pooled then '' else value::varchar end as stratum,
        sum(n)::bigint as n,
        sum(n_right) as n_right,
        sum(margins) as margins
    from agreebase_counts
    group by grouping sets ((cell_id, cluster_id, copies), (cell_id, cluster_id, copies, value))
),

agreebase_measures as (
    select *, 1 as arm, 1 as sign
    from (
        select
            cell_id, stratum, cluster_id, copies, n,
            unnest([case when is_pooled then 'accuracy' else 'balanced' end, 'margin']) as measure,
            unnest([true, false]) as is_share,
            unnest([n_right, case when is_pooled then margins end]) as total
        from agreebase_strata
        where stratum is not null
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
from agreebase_estimates_by_kind('agreebase_measures')
inner join agreebase_cells using (cell_id)
where measure != 'balanced' or n_values > 1
group by cell_id
order by cell_id;

-- Accuracy, balanced accuracy and the mean margin of each cell, with their intervals.
-- The named relation has a row for each item in each cell: cell, cluster_id, value, is_correct and margin.
create or replace macro accuracy_by_cell(relation) as table
with agreebase_single_items as (
    select cell, cluster_id, value, is_correct, margin, 1 as copies from query_table(relation)
)

select * from agreebase_accuracy_of_copies('agreebase_single_items');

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
