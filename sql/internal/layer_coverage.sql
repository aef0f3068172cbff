-- One row is a stored layer of a study, with how many of the study's sentences it has.
-- A vector that belongs to an item counts only for that item's study.
select run, dataset, phenomenon, feature, layer, count(distinct sentence_id) as n_sentences
from (select distinct shard_id, sentence_id, item_id as owner_id from activation_rows)
inner join activation_files using (shard_id)
inner join (select distinct run, dataset, phenomenon, feature, sentence_id, item_id from scores inner join items using (item_id))
    using (run, sentence_id)
where item_id = coalesce(owner_id, item_id)
group by all
order by all
