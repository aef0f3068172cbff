-- Accuracy by attractors under each condition, with and without the recovered items, and what attractors take from it.
with by_value as (
    select
        run, dataset, phenomenon, feature, items, condition, attractors, value,
        count(*) as n_value,
        count_if(is_correct) as n_right,
        n_right / n_value as share
    from (
        select
            run, dataset, phenomenon, feature, condition, value, is_correct,
            unnest(['all', case when is_recovered then 'recovered' else 'not recovered' end]) as items,
            case when n_attractors < 2 then n_attractors::varchar else '2+' end as attractors
        from predictions
        where is_correct is not null and value is not null and n_attractors is not null
    )
    group by all
),

cells as (
    select
        run, dataset, phenomenon, feature, items, condition, attractors,
        sum(n_value)::bigint as n,
        sum(n_right) / n as accuracy,
        wilson_low(sum(n_right), n) as ci_low,
        wilson_high(sum(n_right), n) as ci_high,
        max(n_value) / n as majority_baseline,
        list_sort(list(value)) as its_values,
        case when count(*) > 1 then avg(share) end as balanced_accuracy,
        balanced_accuracy - mean_reach(share, wilson_low(n_right, n_value)) as balanced_low,
        balanced_accuracy + mean_reach(share, wilson_high(n_right, n_value)) as balanced_high
    from by_value
    group by run, dataset, phenomenon, feature, items, condition, attractors
)

select
    own.* exclude (its_values),
    -- The balanced accuracy minus that of the items with no attractor.
    own.balanced_accuracy - plain.balanced_accuracy as effect,
    effect - difference_reach(own.balanced_accuracy, own.balanced_low, plain.balanced_accuracy, plain.balanced_high)
        as effect_low,
    effect + difference_reach(own.balanced_accuracy, own.balanced_high, plain.balanced_accuracy, plain.balanced_low)
        as effect_high
from cells as own
left join cells as plain
    on (own.run, own.dataset, own.phenomenon, own.feature, own.items, own.condition, own.its_values)
        is not distinct from
        (plain.run, plain.dataset, plain.phenomenon, plain.feature, plain.items, plain.condition, plain.its_values)
    and own.attractors != '0' and plain.attractors = '0'
order by own.run, own.dataset, own.phenomenon, own.feature, own.items, own.condition != 'none', own.condition, own.attractors
