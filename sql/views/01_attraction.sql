-- What attractors do to accuracy in each cell: the difference from the items with none, within each value that both
-- groups have in two clusters. The values weigh equally, or a preference for one value would pass for attraction.
-- The named relation has cell, cluster_id, value, has_attractor and is_correct. A cluster stands for so many `copies`.
create or replace macro agreebase_attraction(relation) as table
with agreebase_counts as (
    select
        cell, cluster_id, copies,
        dense_rank() over (order by cell) as cell_id,
        coalesce(value, '') as stratum,
        case when has_attractor then 1 else -1 end as sign,
        count(*) as n,
        count_if(is_correct)::double as total
    from query_table(relation)
    where is_correct is not null
    group by cell, value, has_attractor, cluster_id, copies
),

agreebase_comparable as (
    select *
    from agreebase_counts
    window of_value as (partition by cell_id, stratum)
    qualify sum(copies) filter (where sign = 1) over of_value > 1 and sum(copies) filter (where sign = -1) over of_value > 1
),

-- Items of no known value count only where there are no others.
agreebase_measures as (
    select *, '' as measure, true as is_share, sign as arm
    from agreebase_comparable
    qualify stratum != '' or max(stratum) over (partition by cell_id) = ''
),

agreebase_values as (
    select
        cell_id, stratum,
        any_value(cell) as cell,
        sum(copies * n) filter (where sign = 1) as n_with,
        sum(copies * total) filter (where sign = 1) / n_with as share_with,
        sum(copies * total) filter (where sign = -1) / sum(copies * n) filter (where sign = -1) as share_without
    from agreebase_measures
    group by cell_id, stratum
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
from agreebase_estimates_by_kind('agreebase_measures')
inner join agreebase_values using (cell_id)
group by cell_id;

-- The mean of a figure in each cell, and what attractors do to it. The values weigh equally in the mean if each has two
-- clusters. The effect is the difference from the items with no attractor, within the values that both groups have in two
-- clusters, as in agreebase_attraction. The named relation has a row for each item in each cell: cell, cluster_id, value,
-- figure, is_share, has_attractor, and is_averaged, which is false of an item that is there only for that difference.
create or replace macro agreebase_means_and_attraction(relation) as table
with agreebase_figures as (
    select *, dense_rank() over (order by cell) as cell_id from query_table(relation) where figure is not null
),

agreebase_values as (
    select
        cell_id, value,
        any_value(cell) as cell,
        count(distinct cluster_id) filter (where is_averaged) as n_averaged,
        bool_and(n_averaged = 0 or (value is not null and n_averaged > 1)) over whole as is_balanced,
        count(distinct cluster_id) filter (where has_attractor) > 1
            and count(distinct cluster_id) filter (where not has_attractor) > 1 as has_both,
        has_both and (value is not null or not bool_or(has_both and value is not null) over whole) as is_compared
    from agreebase_figures
    group by cell_id, value
    window whole as (partition by cell_id)
),

agreebase_uses as (
    select
        figures.cell_id, cluster_id, is_share, figure,
        unnest(['mean', 'effect']) as measure,
        unnest([case when is_balanced then figures.value else '' end, coalesce(figures.value, '')]) as stratum,
        unnest([
            case when is_averaged then 1 end,
            case when is_compared then 2 * has_attractor::integer - 1 end
        ]) as sign
    from agreebase_figures as figures
    inner join agreebase_values as of_value
        on figures.cell_id = of_value.cell_id and figures.value is not distinct from of_value.value
),

agreebase_measures as (
    select cell_id, measure, is_share, stratum, sign, sign as arm, cluster_id, count(*) as n, sum(figure) as total
    from agreebase_uses
    where sign is not null
    group by cell_id, measure, is_share, stratum, sign, cluster_id
),

agreebase_cells as (
    select cell_id, any_value(cell) as cell, greatest(1, count(*) filter (where is_balanced and n_averaged > 0)) as n_values
    from agreebase_values
    group by cell_id
    having sum(n_averaged) > 0
)

select
    any_value(cell) as cell,
    any_value(n_values) as n_values,
    max(n) filter (where measure = 'mean') as n,
    max(estimate) filter (where measure = 'mean') as mean,
    max(low) filter (where measure = 'mean') as mean_low,
    max(high) filter (where measure = 'mean') as mean_high,
    max(df) filter (where measure = 'mean') as df,
    max(n) filter (where measure = 'effect') as n_compared,
    max(estimate) filter (where measure = 'effect') as effect,
    max(low) filter (where measure = 'effect') as effect_low,
    max(high) filter (where measure = 'effect') as effect_high,
    max(df) filter (where measure = 'effect') as effect_df
from agreebase_estimates('agreebase_measures')
inner join agreebase_cells using (cell_id)
group by cell_id;

-- The band of distances within which items count as equally far from their controller.
create or replace macro agreebase_band(distance) as
    case
        when abs(distance) <= 2 then abs(distance)::varchar
        when abs(distance) <= 4 then '3-4'
        when abs(distance) <= 6 then '5-6'
        when abs(distance) <= 9 then '7-9'
        when abs(distance) <= 14 then '10-14'
        when abs(distance) > 14 then '15+'
    end;

-- What attractors do to a figure in each cell, at a like distance: the difference from the items with none, within each
-- band and value that both groups have in two clusters. A value's bands have Mantel and Haenszel's weights, so a thin one
-- counts for little, and the values weigh equally. The degrees of freedom are Welch's, over those parts.
-- The named relation has cell, cluster_id, value, distance, has_attractor and figure; and is_share, true for 0 and 1.
create or replace macro agreebase_attraction_within_bands(relation) as table
with agreebase_counts as (
    select
        cell, is_share, cluster_id, has_attractor,
        dense_rank() over (order by cell) as cell_id,
        coalesce(value, '') as of_value,
        agreebase_band(distance) as band,
        count(*) as n,
        sum(figure::double) as total
    from query_table(relation)
    where figure is not null and distance is not null
    group by cell, is_share, cluster_id, has_attractor, of_value, band
),

agreebase_comparable as (
    select
        cell_id, of_value, band,
        any_value(cell) as cell,
        any_value(is_share) as is_of_shares,
        count(*) filter (where has_attractor) as n_clusters_with,
        count(*) filter (where not has_attractor) as n_clusters_without,
        sum(n) filter (where has_attractor) as n_with,
        n_with::double * (sum(n) - n_with) / sum(n) as worth
    from agreebase_counts
    group by cell_id, of_value, band
    having n_clusters_with > 1 and n_clusters_without > 1
    -- Items of no known value count only where there are no others.
    qualify of_value != '' or max(of_value) over (partition by cell_id) = ''
),

-- An estimate averages its strata, so their weights average 1.
agreebase_strata as (
    select
        *,
        worth / sum(worth) over (partition by cell_id, of_value)
            * count(*) over (partition by cell_id) / count(distinct of_value) over (partition by cell_id) as weight_of_stratum,
        -- As in a plain difference of shares, each arm of each value allows for one cluster that it has not seen.
        1 / count(*) over in_value / count(distinct of_value) over (partition by cell_id) as share_of_value,
        share_of_value / sum(n_clusters_with) over in_value as unseen_with,
        share_of_value / sum(n_clusters_without) over in_value as unseen_without
    from agreebase_comparable
    window in_value as (partition by cell_id, of_value)
),

agreebase_measures as (
    select
        cell_id, cluster_id, n, total,
        false as is_share,
        '' as measure,
        of_value || ' ' || band as stratum,
        case when has_attractor then 1 else -1 end as arm,
        arm * weight_of_stratum as sign,
        1 as copies
    from agreebase_counts
    inner join agreebase_strata using (cell_id, of_value, band)
),

agreebase_cells as (
    select
        cell_id,
        any_value(cell) as cell,
        sum(n_with)::bigint as n_compared,
        nullif(string_agg(distinct of_value, ', ' order by of_value), '') as compared_values,
        count(distinct band) as n_bands,
        case when any_value(is_of_shares) then sum(unseen_with) ** 2 + sum(unseen_without) ** 2 else 0 end as unseen_variance,
        floor(round(sum(weight_of_stratum ** 2 * (1 / n_clusters_with + 1 / n_clusters_without)) ** 2 / sum(
            weight_of_stratum ** 4 * (
                1 / (n_clusters_with ** 2 * (n_clusters_with - 1)) + 1 / (n_clusters_without ** 2 * (n_clusters_without - 1))
            )
        ), 6))::bigint as df_of_parts
    from agreebase_strata
    group by cell_id
)

select
    cell, n_compared, compared_values, n_bands,
    least(df_of_parts, n_clusters - 1) as df,
    estimate as effect,
    agreebase_t(least(df_of_parts, n_clusters - 1)) * sqrt(std_error ** 2 + unseen_variance) as reach,
    estimate - reach as effect_low,
    estimate + reach as effect_high
from agreebase_estimates_by_kind('agreebase_measures')
inner join agreebase_cells using (cell_id);
