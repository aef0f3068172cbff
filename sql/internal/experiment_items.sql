-- One row is a scored item of a study whose target is fair. last_hidden is the position of the last word that a mask can hide.
select distinct
    item_id, sentence_id, {sentence} as sentence, cluster_id, target_position, target_end_position,
    {last_hidden} as last_hidden
from predictions
inner join (select sentence_id, count(*) as n_words from tokens group by all) using (sentence_id)
where {study} and is_target_fair and not is_repeat
order by item_id
