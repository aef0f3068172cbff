-- How much was left out, and why.
select
    dataset, run, phenomenon, feature, experiment,
    case when experiment is null then condition end as condition,
    reason, count(*) as n
from skipped
group by all
order by dataset, run nulls first, experiment nulls first, condition nulls first, n desc, reason
