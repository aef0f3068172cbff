-- One row is a condition that a run has scored on some of a dataset's items, with what its figures leave out.
with scored as (
    select run, dataset, condition, count(*) as n_scored, count_if(n_hidden > 0) as n_hiding
    from scores
    inner join items using (item_id)
    where run in (select unnest($runs::varchar[])) and dataset in (select unnest($datasets::varchar[]))
    group by all
),

left_out as (
    select run, dataset, condition, sum(n) as n_left_out
    from skip_reasons
    where experiment is null and condition is not null
    group by all
)

select * replace (coalesce(n_left_out, 0) as n_left_out)
from scored
left join left_out using (run, dataset, condition)
order by run, dataset, condition
