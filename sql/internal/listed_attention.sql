-- One row is a chosen head's weight on each word of a listed item, as the target is predicted.
select item_id, layer, head, weights
from agreebase_attention
semi join (select unnest($layers::integer[]) as layer, unnest($heads::integer[]) as head) using (layer, head)
where run = $run and query = 'prediction' and item_id in (select unnest($ids::bigint[]))
order by item_id, layer, head
