-- One row is a run among its rivals: its accuracy on the items that all of them scored, by a score that all have, and its
-- paired difference from the most accurate of them there.
with outcomes as (
    select struct_pack(dataset, phenomenon, feature, rivals := {rivals}) as study, * from agreebase_outcomes where {scope}
),

scores_taken as (
    select study, agreebase_common_score(kind, context, score, is_target_right is not null) as common_score
    from outcomes
    group by study
),

candidates as (
    select
        struct_pack(outcomes.study, score := common_score) as peers, run, n_settled, item_id, cluster_id,
        case when common_score = 'target' then is_target_right else is_sentence_right end as is_correct
    from outcomes
    inner join scores_taken on outcomes.study is not distinct from scores_taken.study
    where is_correct is not null
),

shared as (
    select * from agreebase_shared('candidates')
),

leaders as (
    select distinct on (peers_id) peers_id, run as leader
    from shared
    group by peers_id, run
    order by peers_id, count_if(is_correct) desc, run
),

paired as (
    select
        struct_pack(own.peers, own.run, leader, own.unfinished_runs) as cell, own.cluster_id,
        own.is_correct, best.is_correct as was_correct, null::varchar as value, null::double as effect, null::double as margin
    from shared as own
    inner join leaders using (peers_id)
    inner join shared as best on own.peers_id = best.peers_id and own.item_id = best.item_id and best.run = leader
)

select
    levels.cell.run, levels.cell.peers.study.dataset, levels.cell.peers.study.phenomenon, levels.cell.peers.study.feature,
    levels.cell.peers.score, levels.n, levels.accuracy, ci_low, ci_high, levels.cell.leader,
    baseline_accuracy as leaders_accuracy,
    difference, difference_low, difference_high, df, levels.cell.unfinished_runs
from accuracy_by_cell('paired') as levels
inner join change_by_cell('paired') as changes on levels.cell is not distinct from changes.cell
order by levels.cell.peers, difference desc, levels.cell.run
