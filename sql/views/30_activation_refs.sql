-- One row says where a word's vector at a layer is stored.
create or replace view activation_refs as
select
    activation_files.run,
    activation_rows.sentence_id,
    activation_rows.position,
    activation_files.layer,
    activation_files.path,
    activation_rows.row_index,
    activation_rows.item_id
from activation_files
inner join activation_rows on activation_files.shard_id = activation_rows.shard_id;
