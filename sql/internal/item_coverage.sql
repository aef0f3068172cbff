-- One row is a run and a dataset that it has worked on: how many of the items it has scored, how many it has skipped
-- whole, and how many of the scored ones have no margin.
with scored as (
    select
        run, dataset,
        count(distinct item_id) as n_scored,
        count(why_no_margin) filter (where condition = 'none') as n_unfair,
        coalesce(list(distinct why_no_margin) filter (where condition = 'none' and margin is null), []) as reasons
    from predictions
    where list_contains($runs::varchar[], run) and list_contains($datasets::varchar[], dataset)
    group by all
),

left_out as (
    select run, dataset, count(*) as n_skipped, list(distinct reason) as reasons
    from agreebase_skips
    where list_contains($runs::varchar[], run) and list_contains($datasets::varchar[], dataset)
        and condition is null and experiment is null
    group by all
)

select
    run, dataset, n_items,
    coalesce(n_scored, 0) as n_scored,
    coalesce(n_skipped, 0) as n_skipped,
    coalesce(n_unfair, 0) as n_unfair,
    array_to_string(list_sort(coalesce(scored.reasons, []) || coalesce(left_out.reasons, [])), '; ') as reasons
from scored
full join left_out using (run, dataset)
inner join (select dataset, count(*) as n_items from items group by dataset) using (dataset)
order by run, dataset
