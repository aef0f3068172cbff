-- One row is a fresh probe analysis, with counts of what it would read in the sentences of some items.
with touched as (
    select * from items where sentence_id in (select sentence_id from items where item_id in (select unnest($ids)))
),

scored as (
    select
        dataset, phenomenon, feature, sentence_id, item_id,
        bool_or(condition = 'none') as is_judged,
        bool_or(condition = 'none' and logp_correct + logp_end_correct > logp_wrong + logp_end_wrong) as is_right,
        count(sentence_margin) as n_sentence_scores
    from touched
    inner join scores using (item_id)
    where run = $run
    group by all
),

stored as (
    select distinct sentence_id, item_id as owner_id, layer, true as has_vectors
    from activation_rows
    inner join activation_files using (shard_id)
    where run = $run and sentence_id in (select sentence_id from touched)
)

select analysis_id, count(*), count_if(is_judged), sum(item_id) filter (where is_right), count(has_vectors),
    sum(n_sentence_scores)
from probe_analyses as own
inner join scored
    on own.dataset = scored.dataset
    and (own.phenomenon, own.feature) is not distinct from (scored.phenomenon, scored.feature)
left join stored
    on scored.sentence_id = stored.sentence_id and own.layer = stored.layer and item_id = coalesce(owner_id, item_id)
where run = $run and not is_stale
group by analysis_id
