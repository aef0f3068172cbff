-- One row is a chosen sentence, as a back end reads one that is there for the surprisal of its words alone.
select
    sentence_id, any_value(text) as text,
    '' as wrong_form, '' as wrong_text, 0 as target_position, 0 as target_end_position, false as needs_suffix,
    list(char_start order by position) as char_start,
    list(char_end order by position) as char_end
from sentences
inner join tokens using (sentence_id)
where sentence_id in (select sentence_id from chosen)
group by sentence_id
