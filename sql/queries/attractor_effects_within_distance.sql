-- The attractors' effect on accuracy with no mask, within the bands of distance that hold items with and without one.
with outcomes as (
    select
        run, dataset, phenomenon, feature, cluster_id, value, distance, is_correct,
        unnest(['all', case when is_recovered then 'recovered' else 'not recovered' end]) as items,
        case when n_attractors < 2 then n_attractors::varchar else '2+' end as attractors
    from predictions
    where condition = 'none' and n_attractors is not null and not is_repeat
),

-- The items with no attractor stand beside each of the other levels.
contrasts as (
    select
        struct_pack(run, dataset, phenomenon, feature, items, attractors := level) as cell,
        cluster_id, value, distance, is_correct as figure, true as is_share, attractors != '0' as has_attractor
    from (select *, unnest(case when attractors = '0' then ['1', '2+'] else [attractors] end) as level from outcomes)
)

select
    cell.*,
    effect,
    greatest(effect_low, -1) as effect_low,
    least(effect_high, 1) as effect_high,
    compared_values, n_bands, n_compared, df
from agreebase_attraction_within_bands('contrasts')
order by cell.run, cell.dataset, cell.phenomenon, cell.feature, cell.items, cell.attractors
