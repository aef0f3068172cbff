-- How much was left out, and why.
with by_range as (
    select first_skip_id, last_skip_id, phenomenon, feature, reason, count(*) as n
    from agreebase_range_items
    group by all
),

counts as (
    select
        dataset, run, phenomenon, feature, experiment,
        case when experiment is null then condition end as condition,
        reason, count(*) as n
    from agreebase_skips
    group by all
    union all
    select *
    from (
        select dataset, run, phenomenon, feature, null as experiment, condition, reason, n
        from agreebase_skip_ranges
        inner join by_range using (first_skip_id, last_skip_id)
        union all
        select dataset, null, null, null, 'responses', null, reason, count(*)
        from agreebase_unmatched
        group by dataset, reason
    )
)

select dataset, run, phenomenon, feature, experiment, condition, reason, sum(n)::bigint as n
from counts
group by all
order by dataset, run nulls first, experiment nulls first, condition nulls first, n desc, reason
