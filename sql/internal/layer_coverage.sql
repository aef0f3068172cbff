-- One row is a stored layer of a study, with how many of the study's sentences it has.
select run, dataset, phenomenon, feature, layer, count(distinct sentence_id) as n_sentences
from (select distinct shard_id, sentence_id from activation_rows)
inner join activation_files using (shard_id)
inner join (select distinct run, dataset, phenomenon, feature, sentence_id from predictions) using (run, sentence_id)
group by all
order by all
