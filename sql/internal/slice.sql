-- One row is a slice of the predictions, with its accuracy, intervals and baselines.
with {covered}by_value as (
    select
        {columns},
        {score} as score,
        predictions.value as item_value,
        count(*) as n_value,
        count_if({outcome}) as n_right,
        avg({outcome}::integer) filter (where predictions.value is not null) as share
    from {source}{joins}
    where {filters}
    group by all
)

select
    {names}, score,
    sum(n_value)::bigint as n,
    sum(n_right) / n as accuracy,
    wilson_low(sum(n_right), n) as ci_low,
    wilson_high(sum(n_right), n) as ci_high,
    case when count(share) > 1 then avg(share) end as balanced_accuracy,
    balanced_accuracy - mean_reach(share, wilson_low(n_right, n_value)) as balanced_low,
    balanced_accuracy + mean_reach(share, wilson_high(n_right, n_value)) as balanced_high,
    max(n_value) filter (where share is not null) / sum(n_value) filter (where share is not null) as majority_baseline,
    coalesce(sum(n_value) filter (where share is not null), 0)::bigint as n_with_value
from by_value
group by {names}, score
order by {names}, score
