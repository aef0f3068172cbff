-- One row is what one attractor, or several, do to accuracy. Where both groups have several values, those weigh equally.
with slices as (
{slices}
),

pairs as (
    select
        run, dataset, phenomenon, feature, score, own.attractors, own.n,
        own.balanced_accuracy + without.balanced_accuracy is not null as is_balanced,
        if(is_balanced, [own.balanced_accuracy, own.balanced_low, own.balanced_high], [own.accuracy, own.ci_low, own.ci_high]) as a,
        if(
            is_balanced,
            [without.balanced_accuracy, without.balanced_low, without.balanced_high],
            [without.accuracy, without.ci_low, without.ci_high]
        ) as b
    from slices as own
    inner join (select * exclude (phenomenon, feature), (phenomenon, feature) as kind from slices where attractors = '0') as without
        using (run, dataset, score)
    where own.attractors != '0' and (phenomenon, feature) is not distinct from kind
)

select
    run, dataset, phenomenon, feature, score, attractors, n, is_balanced,
    a[1] - b[1] as difference,
    difference - difference_reach(a[1], a[2], b[1], b[3]) as difference_low,
    difference + difference_reach(a[1], a[3], b[1], b[2]) as difference_high
from pairs
order by all
