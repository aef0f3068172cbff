-- One row is a family at a step, with the mean of its accuracies on several sets of items, each of which weighs the same.
with curves as (
    select *, struct_pack(dataset, phenomenon, feature) as item_set
    from learning_curve
    where {scope}
    qualify score = max(score) over (partition by family, dataset, phenomenon, feature)
),

courses as (
    select * from curves qualify count(*) over (partition by family, item_set) > 1
),

families as (
    select family, count(distinct item_set) as n_sets from courses group by family
)

-- A step that lacks a set has no mean. The mean of the sets' intervals holds even if they share sentences.
select
    family, step, n_sets,
    sum(min_n)::bigint as n,
    case when count(*) = n_sets then avg(mean_accuracy) end as accuracy,
    case when count(*) = n_sets then avg(ci_low) end as ci_low,
    case when count(*) = n_sets then avg(ci_high) end as ci_high
from courses
inner join families using (family)
group by family, step, n_sets
order by family, step
