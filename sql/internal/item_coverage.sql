-- One row is a run and a dataset that it has worked on: how many of the items it has scored, and skipped whole.
with scored as (
    select run, dataset, count(distinct item_id) as n_scored
    from scores
    inner join items using (item_id)
    where list_contains($runs, run) and list_contains($datasets, dataset)
    group by all
),

left_out as (
    select run, dataset, count(*) as n_skipped, string_agg(distinct reason, '; ' order by reason) as reasons
    from skipped
    where list_contains($runs, run) and list_contains($datasets, dataset) and condition is null and experiment is null
    group by all
)

select run, dataset, n_items, coalesce(n_scored, 0) as n_scored, coalesce(n_skipped, 0) as n_skipped, reasons
from scored
full join left_out using (run, dataset)
inner join (select dataset, count(*) as n_items from items group by dataset) using (dataset)
order by run, dataset
