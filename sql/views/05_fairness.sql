-- Whether the two forms alone can tell agreement. A model must have read the cue, and a masked one favours the form
-- with fewer pieces.
create or replace macro agreebase_is_fair(kind, context, is_cue_first, n_pieces_correct, n_pieces_wrong) as
    coalesce((is_cue_first or context = 'sentence') and (kind != 'masked' or n_pieces_correct = n_pieces_wrong), false);

-- An aggregate: the score by which some runs can be compared. A masked model that reads past the target meets a causal
-- one only on whole sentences.
create or replace macro agreebase_common_score(kind, context, score, is_target_fair) as
    case
        when min(kind) = max(kind) and min(score) = max(score) then min(score)
        when min(kind) != max(kind) and count_if(context = 'sentence') > 0 then 'sentence'
        when count_if(is_target_fair) > 0 then 'target'
        else 'sentence'
    end;

-- The rows on which some runs can be compared or averaged. A run that has settled fewer items than its peers is
-- unfinished, and is left out by name. Of the others, only the items that all have are kept.
-- The named relation has peers, run, n_settled and item_id. The result also has peers_id and unfinished_runs.
create or replace macro agreebase_shared(relation) as table
with agreebase_candidates as (
    select *, dense_rank() over (order by peers) as peers_id from query_table(relation)
),

agreebase_groups as (
    select
        peers_id,
        list(run) filter (where is_finished) as finished_runs,
        string_agg(run, ', ' order by run) filter (where not is_finished) as unfinished_runs
    from (
        select peers_id, run, max(n_settled) = max(max(n_settled)) over (partition by peers_id) as is_finished
        from agreebase_candidates
        group by peers_id, run
    )
    group by peers_id
)

select *
from agreebase_candidates
inner join agreebase_groups using (peers_id)
where list_contains(finished_runs, run)
qualify count(*) over (partition by peers_id, item_id) = len(finished_runs);
