-- One row is a word that was hidden alone, with its level in each grouping of the query word_effects.
(
    select
        run, item_id, upos,
        coalesce(role, case
            when in_controller_group then 'determiner or modifier'
            when is_attractor then 'attractor'
            else coalesce('rest of the ' || region, 'other words')
        end) as role,
        case when from_target < -12 then '< -12' when from_target > 12 then '> 12' else from_target::varchar end as from_target
    from (select run, item_id, position from interventions where experiment = 'words' and effect is not null and not is_repeat)
    inner join item_tokens using (item_id, position)
)
