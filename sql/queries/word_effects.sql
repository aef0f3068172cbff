-- The mean effect on the margin of hiding one word, by its role, POS and position. Each item counts once in a group.
with words as (
    select
        interventions.run, interventions.dataset, interventions.phenomenon, interventions.feature,
        interventions.item_id,
        interventions.effect,
        interventions.is_stale,
        case
            when item_tokens.role is not null then item_tokens.role
            when item_tokens.in_controller_group then 'determiner or modifier'
            when item_tokens.is_attractor then 'attractor'
            else coalesce('rest of the ' || item_tokens.region, 'other words')
        end as role,
        item_tokens.upos,
        case
            when item_tokens.from_target < -12 then '< -12'
            when item_tokens.from_target > 12 then '> 12'
            else item_tokens.from_target::varchar
        end as from_target
    from interventions
    inner join item_tokens
        on interventions.item_id = item_tokens.item_id and interventions.position = item_tokens.position
    where interventions.experiment = 'words'
),

by_item as (
    select run, dataset, phenomenon, feature, grouped_by, level, item_id, avg(effect) as effect, bool_or(is_stale) as is_stale
    from (
        select *, unnest(['role', 'upos', 'from_target']) as grouped_by, unnest([role, upos, from_target]) as level
        from words
    )
    where level is not null
    group by all
)

select
    run, dataset, phenomenon, feature, grouped_by, level,
    count(*) as n,
    avg(effect) as mean_effect,
    mean_effect - mean_half_width(stddev_samp(effect), n) as effect_low,
    mean_effect + mean_half_width(stddev_samp(effect), n) as effect_high,
    bool_or(is_stale) as is_stale
from by_item
group by run, dataset, phenomenon, feature, grouped_by, level
order by run, dataset, phenomenon, feature, grouped_by, mean_effect
