-- One row is a run and a dataset that it has worked on: how many of the items it has scored, how many it has skipped
-- whole and why, and whether some of the scored ones may have no margin.
with scored as (
    select run, dataset, sum(n_scored) as n_scored, not bool_and(has_all_margins) as may_lack_margins
    from (
        select run, dataset, n_scored, has_all_margins from agreebase_studies
        union all
        select run, dataset, 1, true from agreebase_only_masked inner join items using (item_id)
    )
    group by all
),

left_out as (
    select run, dataset, count(*) as n_skipped, list(distinct reason) as reasons
    from agreebase_skips
    where run is not null and condition is null and experiment is null
    group by all
)

select
    run, dataset, n_items,
    coalesce(n_scored, 0) as n_scored,
    coalesce(n_skipped, 0) as n_skipped,
    coalesce(reasons, []) as reasons,
    coalesce(may_lack_margins, false) as may_lack_margins
from scored
full join left_out using (run, dataset)
inner join (select dataset, count(*) as n_items from items group by dataset) using (dataset)
where list_contains($runs::varchar[], run) and list_contains($datasets::varchar[], dataset)
order by run, dataset
