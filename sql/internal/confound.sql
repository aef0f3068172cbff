-- One row is a level of one column in a study, with the mean and variance of something else over its items.
-- The place says which pair of a level and a measure it is, from 0.
with items_measured as (
    select
        predictions.run, predictions.dataset, predictions.phenomenon, predictions.feature,
        [{levels}] as item_levels,
        [{measures}] as item_measures
    from {source}
    {one_row_an_item}
),

measures as (
    select
        run, dataset, phenomenon, feature,
        unnest(range(len(item_levels))) as place, unnest(item_levels) as level, unnest(item_measures) as measure
    from items_measured
)

select place, run, dataset, phenomenon, feature, level, count(*) as n, avg(measure) as mean, var_pop(measure) as variance
from measures
where level is not null and measure is not null
group by all
order by all
