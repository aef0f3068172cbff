-- One row is what one attractor, or several, do to accuracy. It is measured within each value that both groups of items
-- have, and those values weigh equally: else a preference for one value would pass for attraction.
with slices as (
{slices}
),

within_values as (
    select
        own.run, own.dataset, own.phenomenon, own.feature, own.score, own.attractors, own.value, own.n,
        own.accuracy - plain.accuracy as change,
        change - difference_reach(own.accuracy, own.ci_low, plain.accuracy, plain.ci_high) as low,
        change + difference_reach(own.accuracy, own.ci_high, plain.accuracy, plain.ci_low) as high
    from slices as own
    inner join slices as plain
        on (own.run, own.dataset, own.phenomenon, own.feature, own.score, own.value)
            is not distinct from (plain.run, plain.dataset, plain.phenomenon, plain.feature, plain.score, plain.value)
    where own.attractors != '0' and plain.attractors = '0'
    -- Items of no known value count only where there are no others.
    qualify own.value is not null
        or count(own.value) over (partition by own.run, own.dataset, own.phenomenon, own.feature, own.score, own.attractors) = 0
)

select
    run, dataset, phenomenon, feature, score, attractors,
    sum(n)::bigint as n,
    string_agg(value, ', ' order by value) as compared_values,
    count(*) > 1 as is_balanced,
    avg(change) as difference,
    difference - mean_reach(change, low) as difference_low,
    difference + mean_reach(change, high) as difference_high
from within_values
group by run, dataset, phenomenon, feature, score, attractors
order by all
