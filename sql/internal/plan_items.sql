-- One row is a chosen item, as a back end reads it.
select
    item_id, text,
    coalesce(wrong_form, '') as wrong_form,
    coalesce(wrong_text, '') as wrong_text,
    if(needs_suffix and not $sees_suffix, 0, coalesce(target_position, 0)) as target_position,
    if(needs_suffix and not $sees_suffix, 0, coalesce(target_end_position, 0)) as target_end_position
from items
inner join (select sentence_id, text from sentences) using (sentence_id)
where item_id between $first and $last and item_id in (select item_id from chosen)
