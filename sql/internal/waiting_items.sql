-- One row is a selected run, and how many of its datasets' selected items it has not come to yet.
with selected as (
    select distinct predictions.run, predictions.dataset, predictions.item_id from {source}
),

settled as (
    select run, item_id from scores
    union
    select run, item_id
    from agreebase_skips
    where run is not null and condition is null and experiment is null
)

select
    run,
    count(*) filter (where (run, item_id) not in (select (run, item_id) from settled)) as n_waiting
from (select distinct run, dataset from selected)
inner join (select distinct dataset, item_id from selected) using (dataset)
group by run
order by run
