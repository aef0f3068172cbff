-- One row is a level of one column in a study, with the mean and variance of something else over its items.
with {shared}measures as (
    select distinct on (predictions.run, predictions.item_id)
        predictions.run, predictions.dataset, predictions.phenomenon, predictions.feature,
        ({by})::varchar as own_level,
        ({measured})::double as own_measure
    from {source}
    order by predictions.run, predictions.item_id, predictions.condition != 'none', predictions.condition
)

select
    run, dataset, phenomenon, feature, own_level as level,
    count(*) as n, avg(own_measure) as mean, var_pop(own_measure) as variance
from measures
where own_level is not null and own_measure is not null
group by all
order by all
