-- The model beside each surface heuristic, on the items where it has a guess. The first is right on most items in all.
with guesses as (
    select
        run, dataset, phenomenon, feature, is_correct,
        count(*) over (partition by run, dataset, phenomenon, feature) as n_items,
        unnest(['first noun', 'closest noun', 'closest marked word', 'majority of marked words', 'noun before que'])
            as heuristic,
        unnest([guess_first_noun, guess_closest_noun, guess_closest_word, guess_majority, guess_noun_before_que]) = value
            as is_guessed
    from predictions
    where condition = 'none' and is_correct is not null and value is not null
)

select
    run, dataset, phenomenon, feature, heuristic,
    count(*) as n,
    avg(is_guessed::integer) as accuracy,
    wilson_low(count_if(is_guessed), n) as ci_low,
    wilson_high(count_if(is_guessed), n) as ci_high,
    avg(is_correct::integer) as model_accuracy,
    model_accuracy - accuracy as difference,
    paired_low(count_if(is_correct > is_guessed), count_if(is_correct < is_guessed), n) as difference_low,
    paired_high(count_if(is_correct > is_guessed), count_if(is_correct < is_guessed), n) as difference_high,
    n_items,
    count_if(is_guessed) / n_items as overall_accuracy
from guesses
where is_guessed is not null
group by run, dataset, phenomenon, feature, heuristic, n_items
order by run, dataset, phenomenon, feature, overall_accuracy desc, accuracy desc, heuristic
