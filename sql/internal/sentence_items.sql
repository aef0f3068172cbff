-- One row is a chosen item that a run must also score as two whole sentences, though its file gives only two forms.
-- A study needs those if its targets' score is unfair, or if a masked model that reads past the target meets a causal one.
with chosen as (
    select *
    from items
    where list_contains($datasets, dataset) and ($item_ids::bigint[] is null or item_id in (select unnest($item_ids::bigint[])))
    order by item_id
    limit $limit
),

studies as (
    select dataset, phenomenon, feature
    from items
    where target_position is null or benchmark_score = 'sentence' or not (is_cue_first or $sees_suffix)
    union
    select dataset, phenomenon, feature
    from agreebase_studies
    inner join runs using (run)
    where (run = $run and needs_sentences)
        or (kind != $kind and pll is distinct from 'none' and (context = 'sentence' or $sees_suffix))
)

select
    item_id,
    item_id in (
        select item_id from scores where run = $run and condition = 'none' and has_tried_sentences is not true
    ) as is_waiting
from chosen
semi join studies
    on chosen.dataset = studies.dataset
        and chosen.phenomenon is not distinct from studies.phenomenon and chosen.feature is not distinct from studies.feature
where wrong_text is null
order by item_id
