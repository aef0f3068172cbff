-- One row is an array of a run and a layer, with the rows that it has of some words, and the places of those words.
select path, list(wanted) as wanted, list(row_index) as row_index
from words
inner join activation_rows using (sentence_id, position)
inner join activation_files using (shard_id)
where run = ? and layer = ? and (words.item_id = activation_rows.item_id) is not false
group by path
