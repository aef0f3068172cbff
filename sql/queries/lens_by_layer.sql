-- The logit lens: the margin and the accuracy as read from each layer, by attractors, and how an attractor moves that margin.
with outcomes as (
    select *, case when n_attractors < 2 then n_attractors::varchar when n_attractors >= 2 then '2+' end as own_level
    from lens
    where not is_repeat
),

-- The items with no attractor stand beside each of the other levels.
levels as (
    select *, unnest(case when own_level = '0' then ['all', '0', '1', '2+'] else ['all', own_level] end) as attractors
    from outcomes
),

figures as (
    select
        struct_pack(run, dataset, phenomenon, feature, attractors, layer, is_share) as cell,
        cluster_id, value, is_share,
        case when is_share then (margin > 0)::double else margin end as figure,
        case when not is_share then n_attractors > 0 end as has_attractor,
        attractors in ('all', own_level) is true as is_averaged
    from (select *, unnest([false, true]) as is_share from levels where attractors is not null)
)

select
    run, dataset, phenomenon, feature, attractors, layer,
    max(n) as n,
    max(mean) filter (where not is_share) as mean_margin,
    max(mean_low) filter (where not is_share) as margin_low,
    max(mean_high) filter (where not is_share) as margin_high,
    max(mean) filter (where is_share) as balanced_accuracy,
    max(mean_low) filter (where is_share) as balanced_low,
    max(mean_high) filter (where is_share) as balanced_high,
    max(effect) as effect,
    max(effect_low) as effect_low,
    max(effect_high) as effect_high,
    max(n_compared) as n_compared,
    max(n_values) as n_values,
    max(df) as df,
    max(effect_df) as effect_df
from (select cell.*, * exclude (cell) from agreebase_means_and_attraction('figures'))
group by run, dataset, phenomenon, feature, attractors, layer
order by run, dataset, phenomenon, feature, attractors != 'all', attractors, layer
