-- The paper's Table 2: accuracy under its five conditions, overall and by attractors, each on the items that can have it.
with scored as (
    select
        run, dataset, phenomenon, feature, value, n_attractors, condition, is_correct,
        bool_or(is_correct) filter (where condition = 'none') over (partition by run, item_id) as was_correct
    from predictions
    where is_correct is not null
        and condition in ('none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both')
),

subsets as (
    select *, 'all' as attractors from scored
    union all
    select *, case when n_attractors < 2 then n_attractors::varchar else '2+' end as attractors
    from scored
    where n_attractors is not null
),

by_value as (
    select
        run, dataset, phenomenon, feature, attractors, condition, value,
        count(*) as n_value,
        count_if(is_correct) as n_right,
        count(was_correct) filter (where condition != 'none') as n_paired,
        sum(was_correct::integer) filter (where condition != 'none') as n_were_right,
        sum((is_correct > was_correct)::integer) filter (where condition != 'none') as n_gained,
        sum((is_correct < was_correct)::integer) filter (where condition != 'none') as n_lost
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
    (sum(n_gained) - sum(n_lost)) / sum(n_paired) as difference,
    paired_low(sum(n_gained), sum(n_lost), sum(n_paired)) as difference_low,
    paired_high(sum(n_gained), sum(n_lost), sum(n_paired)) as difference_high,
    sum(n_were_right) / sum(n_paired) as unmasked_accuracy
from by_value
group by run, dataset, phenomenon, feature, attractors, condition
order by
    run, dataset, phenomenon, feature, attractors != 'all', attractors,
    list_position(['none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both'], condition)
