-- The distance at which to cut two levels of a column in two, with the items of the emptiest of those four cells.
with counts as (
    select level, distance, count(distinct item_id) as n
    from (
        select ({level})::varchar as level, abs(predictions.distance) as distance, predictions.item_id
        from {source} and predictions.item_id in (select item_id from predictions where {study})
    )
    where level in ({levels}) and distance is not null
    group by level, distance
),

cuts as (
    select cut, level, least(sum(n * (distance <= cut)::integer), sum(n * (distance > cut)::integer)) as n_in_emptier
    from counts, (select distinct distance as cut from counts)
    group by cut, level
)

select cut, min(n_in_emptier) as n_in_emptiest from cuts group by cut order by n_in_emptiest desc, cut limit 1
