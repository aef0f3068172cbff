-- One row is a scored item of a study. n_context counts the words from its controller up to its target.
select distinct
    item_id, cluster_id, value, pattern, needs_suffix, controller_position, relativizer_position, target_position,
    is_target_fair,
    if(needs_suffix, null, target_position - controller_position) as n_context
from predictions
where {study} and not is_repeat
qualify is_target_fair = bool_or(is_target_fair) over (partition by item_id)
