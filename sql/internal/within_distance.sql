-- One row is a run's difference between two levels of a column, in accuracy and in the margin, within bands of distance.
with outcomes as (
    select
        predictions.run, predictions.dataset, predictions.phenomenon, predictions.feature,
        predictions.cluster_id, predictions.value, predictions.distance,
        ({level})::varchar as compared_level,
        {margin} as compared_margin
    from {source} and not predictions.is_repeat
    {one_row_an_item}
),

contrasts as (
    select struct_pack(run, is_share) as cell, *
    from (
        select
            run, cluster_id, value, distance,
            compared_level = {far} as has_attractor,
            unnest([true, false]) as is_share,
            unnest([(compared_margin > 0)::double, compared_margin]) as figure
        from outcomes
        where {items} and compared_level in ({near}, {far})
    )
)

select cell.*, effect, effect_low, effect_high, n_compared
from agreebase_attraction_within_bands('contrasts')
order by cell.run, cell.is_share desc
