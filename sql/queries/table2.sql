-- The paper's Table 2: accuracy under its five conditions, overall and by attractors, on the items that all cover.
with scored as (
    select run, dataset, phenomenon, feature, item_id, value, n_attractors, condition, is_correct
    from predictions
    where is_correct is not null
        and condition in ('none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both')
),

covered as (
    select
        *,
        bool_or(is_correct) filter (where condition = 'none') over (partition by run, item_id) as was_correct
    from scored
    qualify count(*) over (partition by run, item_id)
        = count(distinct condition) over (partition by run, dataset, phenomenon, feature)
),

subsets as (
    select *, 'all' as attractors from covered
    union all
    select *, case when n_attractors < 2 then n_attractors::varchar else '2+' end as attractors
    from covered
    where n_attractors is not null
),

by_value as (
    select
        run, dataset, phenomenon, feature, attractors, condition, value,
        count(*) as n_value,
        count_if(is_correct) as n_right,
        sum((is_correct and not was_correct)::integer) as n_gained,
        sum((was_correct and not is_correct)::integer) as n_lost
    from subsets
    group by all
)

select
    run, dataset, phenomenon, feature, attractors, condition,
    sum(n_value)::bigint as n,
    sum(n_right) / n as accuracy,
    wilson_low(sum(n_right), n) as ci_low,
    wilson_high(sum(n_right), n) as ci_high,
    case when count(value) > 1 then avg(n_right / n_value) filter (where value is not null) end as balanced_accuracy,
    max(n_value) filter (where value is not null) / sum(n_value) filter (where value is not null) as majority_baseline,
    case when condition != 'none' then (sum(n_gained) - sum(n_lost)) / n end as difference,
    case when condition != 'none' then paired_low(sum(n_gained), sum(n_lost), n) end as difference_low,
    case when condition != 'none' then paired_high(sum(n_gained), sum(n_lost), n) end as difference_high
from by_value
group by run, dataset, phenomenon, feature, attractors, condition
order by
    run, dataset, phenomenon, feature, attractors != 'all', attractors,
    list_position(['none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both'], condition)
