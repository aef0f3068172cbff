-- The mean effect on the margin of hiding one word, by its role, POS and position. Each item counts once in a group.
with words as (
    select
        interventions.run, interventions.dataset, interventions.phenomenon, interventions.feature,
        interventions.item_id, interventions.cluster_id, interventions.value,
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
    where interventions.experiment = 'words' and interventions.effect is not null and not interventions.is_repeat
),

by_item as (
    select
        struct_pack(run, dataset, phenomenon, feature, grouped_by, level) as cell,
        cluster_id, value,
        avg(effect) as effect,
        bool_or(is_stale) as is_stale,
        -- A mean over words has no decision.
        true as is_correct,
        true as was_correct
    from (
        select *, unnest(['role', 'upos', 'from_target']) as grouped_by, unnest([role, upos, from_target]) as level
        from words
    )
    where level is not null
    group by cell, cluster_id, value, item_id
)

select
    cell.*,
    n, mean_effect, effect_low, effect_high, is_stale, balanced_effect, balanced_effect_low, balanced_effect_high, df
from change_by_cell('by_item') as changes
inner join (select cell, bool_or(is_stale) as is_stale from by_item group by cell) as marks (same_cell)
    on cell is not distinct from same_cell
order by cell.run, cell.dataset, cell.phenomenon, cell.feature, cell.grouped_by, balanced_effect
