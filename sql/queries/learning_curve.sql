-- Each family's accuracy at each training step, as the mean and spread over its seeds; and an attractor's effect there.
with candidates as (
    select struct_pack(dataset, phenomenon, feature, family, score) as peers, *
    from agreebase_outcomes
    where step is not null and is_right is not null
),

outcomes as (
    select struct_pack(peers, step, run, unfinished_runs) as cell, *, is_right as is_correct
    from agreebase_shared('candidates')
),

-- One attractor; or several, where no item has just one.
attracted as (
    select cell, cluster_id, value, is_correct, n_attractors > 0 as has_attractor
    from outcomes
    where n_attractors is not null
    qualify n_attractors < 2 or count_if(n_attractors = 1) over (partition by cell) = 0
),

by_step as (
    select
        accuracies.cell.peers, accuracies.cell.step,
        count(*) as n_runs,
        string_agg(accuracies.cell.run, ', ' order by accuracies.cell.run) as runs,
        any_value(accuracies.cell.unfinished_runs) as unfinished_runs,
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
    from accuracy_by_cell('outcomes') as accuracies
    left join agreebase_attraction('attracted') as effects on accuracies.cell is not distinct from effects.cell
    group by accuracies.cell.peers, accuracies.cell.step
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
