-- The model beside each surface heuristic, on the items where it has a guess. The first is right on most items in all.
with guesses as (
    select
        run, dataset, phenomenon, feature, cluster_id, is_correct,
        count(*) over (partition by run, dataset, phenomenon, feature) as n_items,
        unnest(['first noun', 'closest noun', 'closest marked word', 'majority of marked words', 'noun before que'])
            as heuristic,
        unnest([guess_first_noun, guess_closest_noun, guess_closest_word, guess_majority, guess_noun_before_que]) = value
            as is_guessed
    from predictions
    where condition = 'none' and is_correct is not null and value is not null and not is_repeat
),

paired as (
    select
        struct_pack(run, dataset, phenomenon, feature, heuristic, n_items) as cell,
        cluster_id, is_correct, is_guessed as was_correct, null::varchar as value, null::double as effect
    from guesses
),

alone as (
    select cell, cluster_id, value, was_correct as is_correct, null::double as margin from paired
)

select
    own.cell.run, own.cell.dataset, own.cell.phenomenon, own.cell.feature, own.cell.heuristic,
    own.n, own.accuracy, ci_low, ci_high,
    model.accuracy as model_accuracy,
    difference, difference_low, difference_high,
    own.cell.n_items,
    own.accuracy * own.n / own.cell.n_items as overall_accuracy,
    df
from accuracy_by_cell('alone') as own
inner join change_by_cell('paired') as model on own.cell is not distinct from model.cell
order by own.cell.run, own.cell.dataset, own.cell.phenomenon, own.cell.feature, round(overall_accuracy, 12) desc, own.accuracy desc, own.cell.heuristic
