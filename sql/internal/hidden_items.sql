-- One row is an item of a study whose target is fair, whose words pass a mask's tests, and which a run has not skipped under it.
select item_id
from item_tokens
where item_id in (
    select item_id from predictions where {study} and is_target_fair
    except
    select item_id from skipped where run = ? and condition = ?
)
group by item_id
having {tests}
