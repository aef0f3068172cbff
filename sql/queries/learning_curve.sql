-- Each family's accuracy at each training step, as the mean and spread over its seeds; and what an attractor costs there.
with outcomes as (
    select
        run, dataset, phenomenon, feature, family, step, value, n_attractors,
        case when margin is null then 'sentence' else 'target' end as score,
        coalesce(margin, sentence_margin) as margin
    from predictions
    where condition = 'none' and step is not null
),

by_value as (
    select
        run, dataset, phenomenon, feature, family, step, score, value,
        count(*) as n_value,
        count_if(margin > 0) as n_right,
        sum(margin) as margins,
        avg((margin > 0)::integer) filter (where n_attractors = 0) as without_attractor,
        avg((margin > 0)::integer) filter (where n_attractors > 0) as with_attractor,
        count(*) filter (where n_attractors > 0) as n_attracted,
        without_attractor + with_attractor is not null as has_both
    from outcomes
    group by run, dataset, phenomenon, feature, family, step, score, value
),

-- Attractors go with one value in natural text, so both accuracies weigh the values equally.
by_run as (
    select
        run, dataset, phenomenon, feature, family, step, score,
        sum(n_value)::bigint as n,
        sum(n_right) / n as accuracy,
        case when count(value) > 1 then avg(n_right / n_value) filter (where value is not null) end as balanced_accuracy,
        max(n_value) filter (where value is not null) / sum(n_value) filter (where value is not null) as majority_baseline,
        sum(margins) / n as margin,
        avg(without_attractor) filter (where has_both) as without_attractor,
        avg(with_attractor) filter (where has_both) as with_attractor,
        sum(n_attracted) filter (where has_both)::bigint as n_attracted
    from by_value
    group by run, dataset, phenomenon, feature, family, step, score
)

select
    dataset, phenomenon, feature, family, step, score,
    count(*) as n_runs,
    string_agg(run, ', ' order by run) as runs,
    min(n) as min_n,
    max(n) as max_n,
    avg(accuracy) as mean_accuracy,
    stddev_samp(accuracy) as sd_accuracy,
    min(accuracy) as min_accuracy,
    max(accuracy) as max_accuracy,
    wilson_low(mean_accuracy * min_n, min_n) as ci_low,
    wilson_high(mean_accuracy * min_n, min_n) as ci_high,
    avg(balanced_accuracy) as mean_balanced_accuracy,
    avg(majority_baseline) as majority_baseline,
    avg(margin) as mean_margin,
    stddev_samp(margin) as sd_margin,
    min(n_attracted) as n_with_attractor,
    avg(without_attractor) as accuracy_without_attractor,
    avg(with_attractor) as accuracy_with_attractor,
    avg(without_attractor - with_attractor) as mean_attraction,
    stddev_samp(without_attractor - with_attractor) as sd_attraction
from by_run
group by dataset, phenomenon, feature, family, step, score
order by dataset, phenomenon, feature, family, score, step
