-- Each family's accuracy at each training step, as the mean and spread over its seeds; and an attractor's effect there.
-- A study of training has millions of outcomes, so they are read once, and carry numbers in place of names.
with studies as (
    select
        dataset, phenomenon, feature, family, score, step, run,
        max(n_settled) = max(max(n_settled)) over (partition by dataset, phenomenon, feature, family, score) as is_finished,
        list(struct_pack(item_id, is_right, margin)) as outcomes
    from agreebase_outcomes
    where step is not null and is_right is not null
    group by dataset, phenomenon, feature, family, score, step, run
),

finished as (
    select
        row_number() over (order by dataset, phenomenon, feature, family, score, run) as study_id,
        dense_rank() over (order by dataset, phenomenon, feature, family, score) as peers_id,
        struct_pack(dataset, phenomenon, feature, family, score) as peers,
        step, run, outcomes,
        count_if(is_finished) over of_peers as n_finished,
        list_sort(list_distinct(list(case when not is_finished then run end) over of_peers)) as unfinished
    from studies
    window of_peers as (partition by dataset, phenomenon, feature, family, score)
    qualify is_finished
),

-- The items that all the finished runs have.
shared as (
    select peers_id, item_id, cluster_id, value, n_attractors, count(*) over (partition by peers_id, cluster_id) = 1 as is_alone
    from (
        select peers_id, item_id
        from (select peers_id, n_finished, unnest(outcomes, recursive := true) from finished)
        group by peers_id, item_id, n_finished
        having count(*) = n_finished
    )
    inner join items using (item_id)
),

-- Items that are alike, and are each alone in their cluster, make one row. Their margin has its mean, but no interval.
tallies as (
    select
        study_id as cell, value, n_attractors,
        is_right as is_correct,
        min(cluster_id) as cluster_id,
        count(*) as copies,
        avg(margin) as margin
    from (select study_id, peers_id, unnest(outcomes, recursive := true) from finished)
    inner join shared using (peers_id, item_id)
    group by study_id, value, n_attractors, is_right, case when not is_alone then item_id end
),

-- One attractor; or several, where no item has just one.
attracted as (
    select cell, cluster_id, copies, value, is_correct, n_attractors > 0 as has_attractor
    from tallies
    where n_attractors is not null
    qualify n_attractors < 2 or count_if(n_attractors = 1) over (partition by cell) = 0
),

by_step as (
    select
        peers, step,
        count(*) as n_runs,
        string_agg(run, ', ' order by run) as runs,
        nullif(array_to_string(any_value(unfinished), ', '), '') as unfinished_runs,
        min(n) as n,
        avg(accuracy) as mean_accuracy,
        stddev_samp(accuracy) as sd_accuracy,
        min(accuracy) as min_accuracy,
        max(accuracy) as max_accuracy,
        avg(ci_low) as ci_low,
        avg(ci_high) as ci_high,
        avg(balanced_accuracy) as mean_balanced_accuracy,
        avg(majority_baseline) as majority_baseline,
        avg(mean_margin) as margin,
        stddev_samp(mean_margin) as sd_margin,
        min(n_compared) as n_with_attractor,
        avg(accuracy_without) as accuracy_without_attractor,
        avg(accuracy_with) as accuracy_with_attractor,
        avg(effect) as mean_attraction,
        stddev_samp(effect) as sd_attraction
    from agreebase_accuracy_of_copies('tallies')
    left join agreebase_attraction('attracted') using (cell)
    inner join finished on cell = study_id
    group by peers, step
)

select
    peers.dataset, peers.phenomenon, peers.feature, peers.family, step, peers.score, n_runs, runs,
    n as min_n,
    n as max_n,
    mean_accuracy, sd_accuracy, min_accuracy, max_accuracy, ci_low, ci_high, mean_balanced_accuracy, majority_baseline,
    margin as mean_margin,
    sd_margin, n_with_attractor, accuracy_without_attractor, accuracy_with_attractor, mean_attraction, sd_attraction,
    unfinished_runs
from by_step
order by peers.dataset, peers.phenomenon, peers.feature, peers.family, peers.score, step
