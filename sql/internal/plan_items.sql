-- One row is a chosen item, as a back end reads it.
select
    item_id, text,
    coalesce(wrong_form, '') as wrong_form,
    coalesce(wrong_text, '') as wrong_text,
    coalesce(target_position, 0) as target_position,
    coalesce(target_end_position, 0) as target_end_position,
    coalesce(needs_suffix, false) as needs_suffix
from items
inner join (select sentence_id, text from sentences) using (sentence_id)
where item_id between $first and $last and item_id in (select item_id from chosen)
